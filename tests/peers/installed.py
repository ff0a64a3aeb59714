"""Where `scripts/test` puts the peers that cannot share our environment."""

import shutil
from pathlib import Path

import pytest

HERE = Path(__file__).parent
_PEERS = HERE.parents[1] / ".peers"
MODULES = _PEERS / "js/node_modules"


def python03():
    if not (_PEERS / "sdk03/installed").exists():
        pytest.skip("needs a2a-sdk 0.3, which scripts/test installs")
    return _PEERS / "sdk03/bin/python"


def node_project():
    if not (shutil.which("node") and (_PEERS / "js/installed").exists()):
        pytest.skip("needs node and @a2a-js/sdk, which scripts/test installs")
    return _PEERS / "js"
