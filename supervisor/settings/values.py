"""The kinds of value that settings hold, read as people write them."""

import difflib
import re
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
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


def listed(value: Any) -> Any:
    return list(filter(None, re.split(r"\s*,\s*", value))) if isinstance(value, str) else value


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
Names = Annotated[list[str], BeforeValidator(listed)]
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
