"""What all of a server's runs share."""

from dataclasses import dataclass, field

import anyio

from supervisor.background import Background
from supervisor.observe.telemetry import Telemetry
from supervisor.planning.planner import Planner
from supervisor.runs.push import Pusher
from supervisor.settings.schema import Settings
from supervisor.stores.base import Store
from supervisor.team.team import Team


@dataclass(frozen=True)
class Workplace:
    settings: Settings
    store: Store
    team: Team
    planner: Planner
    pusher: Pusher
    telemetry: Telemetry
    background: Background
    watches: dict[anyio.CancelScope, None] = field(default_factory=dict)
    """Owners' watches of sign-ins, oldest first."""
