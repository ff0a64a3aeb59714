"""Every setting, with its default. `docs/settings.md` is the reference."""

import difflib
import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    model_validator,
)

_SECONDS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60}
_SECONDS |= {"h": 3600, "hr": 3600, "hour": 3600, "d": 86400, "day": 86400}
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_QUANTITY = r"\s*(\d+(?:\.\d+)?)\s*([a-z]+)\s*"
MiB = 2**20


def fold(name: str) -> str:
    """A name without its case and separators, for matching as people type it."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def suggest(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {close[0]!r}?" if close else f"known: {', '.join(known) or 'none'}"


def _quantity(value: Any, units: dict[str, float], example: str) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"write it as {example}")
    if not isinstance(value, str) or re.fullmatch(r"\s*-?[\d.]+\s*", value):
        return value
    terms = re.findall(_QUANTITY, value.lower())
    scales = [units.get(unit, units.get(unit.removesuffix("s"))) for _, unit in terms]
    if not re.fullmatch(f"(?:{_QUANTITY})+", value.lower()) or None in scales:
        raise ValueError(f"write it as {example}")
    return sum(float(term[0]) * (scale or 0) for term, scale in zip(terms, scales, strict=True))


def _size(value: Any) -> Any:
    size = _quantity(value, _BYTES, 'a number of bytes, or like "16 MiB"')
    return round(size) if isinstance(value, str) and isinstance(size, float) else size


def read_url(text: str) -> str:
    url = text.strip()
    url = url if "://" in url else f"http://{url}"
    try:
        split = urlsplit(url)
        valid = split.scheme in ("http", "https") and split.hostname and split.port != 0
        (split.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid or re.search(r"\s", url) or text.strip().isdecimal():
        raise ValueError("not an http or https address; write it like http://127.0.0.1:9001")
    return split.geturl()


def _origin(text: str) -> str:
    return (text if text == "*" or "://" in text else read_url(text)).rstrip("/")


def _listed(value: Any) -> Any:
    return list(filter(None, re.split(r"\s*,\s*", value))) if isinstance(value, str) else value


def _header_value(value: SecretStr) -> SecretStr:
    if not value.get_secret_value().isprintable():
        raise ValueError("holds a line break or control character")
    return value


def _token(value: SecretStr) -> SecretStr:
    if not value.get_secret_value():
        raise ValueError("a token cannot be empty")
    return value


Seconds = Annotated[
    float,
    BeforeValidator(lambda value: _quantity(value, _SECONDS, 'seconds, or like "30s" or "2m"')),
    Field(ge=0, allow_inf_nan=False),
]
Duration = Annotated[Seconds, Field(gt=0)]
Size = Annotated[int, BeforeValidator(_size), Field(ge=0)]
Positive = Annotated[int, Field(gt=0)]
Url = Annotated[str, AfterValidator(read_url)]
BaseUrl = Annotated[Url, AfterValidator(lambda url: url.rstrip("/"))]
Origin = Annotated[str, AfterValidator(_origin)]
Names = Annotated[list[str], BeforeValidator(_listed)]
HeaderName = Annotated[str, Field(pattern=r"^[A-Za-z0-9!#$%&'*+.^_`|~-]+$")]
Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Section(BaseModel):
    model_config = ConfigDict(
        str_strip_whitespace=True, hide_input_in_errors=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, body: Any) -> Any:
        """Take keys in any case and with hyphens, and refuse a typo."""
        if not isinstance(body, dict):
            return body
        known = {fold(name): name for name in cls.model_fields}
        read = {}
        for key, value in body.items():
            name = known.get(fold(key))
            if name is None:
                raise ValueError(f"unknown key {key!r}; {suggest(key, list(cls.model_fields))}")
            if name in read:
                raise ValueError(f"{name!r} is set twice; remove one")
            read[name] = value
        return read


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
    forward_headers: Annotated[list[HeaderName], BeforeValidator(_listed)] = []
    identity_header: HeaderName | None = None
    oauth: OAuth | None = None
    ca: str = ""
    client_cert: str = ""
    client_key: str = ""


def _agents(value: Any) -> Any:
    if not isinstance(value, dict):
        raise ValueError("give each agent a table of its own, like [agents.NAME]")
    return {name: {"url": own} if isinstance(own, str) else own for name, own in value.items()}


class ModelSettings(Section):
    name: str
    base_url: BaseUrl | None = None
    api_key: SecretStr | None = None
    instructions: str = ""
    max_rounds: int = Field(default=4, ge=0)
    timeout: Duration = 60
    rewrite_text: bool = False
    data_preview: Size = 0
    history: int = Field(default=8000, ge=0)


class AuthSettings(Section):
    tokens: dict[
        Annotated[str, Field(pattern=r"^[\w.@-]+$")], Annotated[SecretStr, AfterValidator(_token)]
    ] = {}
    jwks_url: Url | None = None
    issuer: str = ""
    audience: str = ""
    trusted_proxies: Names = []
    user_header: HeaderName = "X-User"

    @property
    def enabled(self) -> bool:
        return bool(self.tokens or self.jwks_url)

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if len({bool(self.jwks_url), bool(self.issuer), bool(self.audience)}) > 1:
            raise ValueError("jwks_url, issuer and audience go together; set all three")
        if len({token.get_secret_value() for token in self.tokens.values()}) < len(self.tokens):
            raise ValueError("two callers share one token; give each its own")
        for name in self.trusted_proxies:
            if name not in self.tokens:
                raise ValueError(f"no token is named {name!r}; {suggest(name, list(self.tokens))}")
        return self


class Limits(Section):
    request_size: Annotated[Size, Field(gt=0)] = 16 * MiB
    event_size: Annotated[Size, Field(gt=0)] = 32 * MiB
    reply_size: Annotated[Size, Field(gt=0)] = 64 * MiB
    json_depth: int = Field(default=100, ge=10, le=300)
    calls_per_run: Positive = 64
    concurrent_runs: Positive = 2000
    concurrent_runs_per_caller: Positive | None = None
    requests_per_minute: Positive = 60_000
    wait: Duration = 24 * 3600
    stall: Duration = 30


class ServerSettings(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    public_url: BaseUrl | None = None
    allowed_hosts: Names = []
    cors_origins: Annotated[list[Origin], BeforeValidator(_listed)] = []
    allow_unauthenticated: bool = False
    grace: Seconds = 10
    lease: Duration = 8
    conversation_header: HeaderName = "X-Conversation-Id"


class PushSettings(Section):
    allow_private: bool = False


class LogSettings(Section):
    format: Annotated[Literal["text", "json"], Word] = "text"
    level: Annotated[Literal["debug", "info", "warning", "error"], Word] = "info"
    user_text: bool = False


class Settings(Section):
    name: str = "a2a-supervisor"
    description: str = ""
    store: str = "sqlite:///supervisor.db"
    retention: Duration = 30 * 86400
    router: Annotated[Literal["words", "embeddings", "all"], Word] = "words"
    embedding_model: str | None = None
    card_refresh: Duration = 60
    resume_by_context: bool = False
    agents: Annotated[dict[str, AgentSettings], BeforeValidator(_agents)] = {}
    model: ModelSettings | None = None
    auth: AuthSettings = Field(default_factory=AuthSettings)
    limits: Limits = Field(default_factory=Limits)
    server: ServerSettings = Field(default_factory=ServerSettings)
    push: PushSettings = Field(default_factory=PushSettings)
    log: LogSettings = Field(default_factory=LogSettings)

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        seen: dict[str, str] = {}
        for name in self.agents:
            if (first := seen.setdefault(fold(name), name)) != name:
                raise ValueError(f"agents: {first!r} and {name!r} are one name; rename one")
        return self
