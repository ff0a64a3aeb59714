"""The settings of each kind of member."""

from typing import Annotated

from pydantic import (
    AfterValidator,
    BeforeValidator,
    SecretStr,
)

from supervisor.settings.values import Duration, HeaderName, Names, Seconds, Section, Url, listed


def _header_value(value: SecretStr) -> SecretStr:
    if not value.get_secret_value().isprintable():
        raise ValueError("holds a line break or control character")
    return value


class OAuth(Section):
    token_url: Url
    client_id: str
    client_secret: SecretStr
    scope: str = ""
    audience: str = ""


class AgentOptions(Section):
    """What applies to remote and in-process agents alike."""

    description: str = ""
    examples: Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = []
    tool_name: str = ""
    timeout: Duration = 120
    allow: Names | None = None
    explicit_only: bool = False
    idempotent: bool = False


class AgentSettings(AgentOptions):
    url: Url
    card: str = ""
    endpoint: Url | None = None
    reconnect: Seconds = 10
    headers: dict[HeaderName, Annotated[SecretStr, AfterValidator(_header_value)]] = {}
    forward_headers: Annotated[list[HeaderName], BeforeValidator(listed)] = []
    identity_header: HeaderName | None = None
    oauth: OAuth | None = None
    ca: str = ""
    client_cert: str = ""
    client_key: str = ""
