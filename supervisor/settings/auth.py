"""The settings that say who may call."""

from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    model_validator,
)

from supervisor.settings.values import HeaderName, Names, Section, Url, suggest


def _token(value: SecretStr) -> SecretStr:
    if not value.get_secret_value():
        raise ValueError("a token cannot be empty")
    return value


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
