"""Values for a JSON Schema, such as a workflow's inputs: read from a message, and checked."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from pydantic_core import SchemaError, SchemaValidator, core_schema

from protocol import codec
from protocol.dialects import obj
from protocol.models import Json, Part, is_plain_data, text_of
from supervisor.core.names import fold

_YES = re.compile(
    r"(y|yes|ok|okay|true|sure|approved?|confirm(ed)?|go ahead)(,? (please|go ahead|do it))?[.! ]*",
    re.I,
)
_NO = re.compile(r"(n|no|no,? thanks|false|declined?|deny|denied|reject(ed)?)[.! ]*", re.I)
_PAIR = re.compile(r"""(?<![^\s,;(])([\w.-]{1,100})=("[^"\n]*"|“[^“”\n]*”|'[^'\n]*'|\S+)""")
_LINE = re.compile(r"^[ \t*-]{0,8}([\w .-]{1,100}?)[ \t]{0,8}([:=])(.+)")
_FAULTS = 5


def yes_or_no(text: str) -> bool | None:
    """What a plain yes or no says. Anything more, such as "yes, but not in prod", is None."""
    return True if _YES.fullmatch(text.strip()) else False if _NO.fullmatch(text.strip()) else None


def first_data(parts: list[Part]) -> Json:
    return obj(next((part["data"] for part in parts if is_plain_data(part)), None))


def required(schema: Json) -> list[str]:
    names = schema.get("required")
    return [name for name in names if isinstance(name, str)] if isinstance(names, list) else []


def fields(schema: Json) -> dict[str, Json]:
    return {name: obj(field) for name, field in obj(schema.get("properties")).items()}


def choices(field: Json) -> list[Any]:
    return field["enum"] if isinstance(field.get("enum"), list) else []


def defaults(schema: Json) -> Json:
    return {name: field["default"] for name, field in fields(schema).items() if "default" in field}


def in_question(parts: list[Part], schema: Json) -> Json:
    """The values in a question: `env=prod` in its text, then its first DataPart."""
    return _typer(schema)(_pairs_in(text_of(parts, "\n"))) | first_data(parts)


def in_reply(parts: list[Part], schema: Json) -> Json:
    """The values in a reply to a form: also JSON as text, `name: value` lines, or a lone value."""
    text = text_of(parts, "\n").strip()
    with contextlib.suppress(ValueError):
        if (data := obj(codec.loads(text.encode(), 100))).keys() & fields(schema):
            return data
    found: Json = {}
    as_values = _typer(schema)
    for line in text.splitlines():  # The value of `name: …` may itself hold `env=prod`.
        pairs = _LINE.findall(line)
        whole = as_values([(key, value.strip()) for key, _, value in pairs])
        found |= whole if whole and pairs[0][1] == ":" else as_values(_pairs_in(line)) or whole
    found |= first_data(parts)
    wanted = required(schema) or list(fields(schema))
    if text and not found and len(wanted) == 1:
        return as_values([(wanted[0], text)])
    return found


def with_value(text: str, names: Collection[str], value: str) -> str:
    """A question with another value in each `name=…` that has one of the names."""
    folded = set(map(fold, names))
    return _PAIR.sub(lambda m: f"{m[1]}={value}" if fold(m[1]) in folded else m[0], text)


def typed(text: str, field: Json) -> Any:
    """A value as it was typed, in its field's type. What does not fit stays text, to be refused."""
    alike = [c for c in choices(field) if str(c).casefold() == text.casefold()]
    if alike:
        return text if text in alike else alike[0]
    own = kinds(field)
    if "string" in own or not own:
        return text
    if "boolean" in own and (said := yes_or_no(text)) is not None:
        return said
    if "array" in own and not text.startswith("["):
        return [typed(item.strip(), obj(field.get("items"))) for item in text.split(",")]
    with contextlib.suppress(ValueError):
        return codec.loads(text.encode(), 100) if text not in ("NaN", "Infinity") else text
    return text


def faults(values: Json, schema: Json, secret: Collection[str] = ()) -> dict[str, str]:
    """What is wrong with values, by field. A missing field is no fault, and no secret is quoted."""
    import jsonschema  # Slow to import, and many teams never need it.
    import referencing

    kind: Any = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    kind = _with_linear_patterns(kind)
    # With no registry of its own, it would fetch any address that a `$ref` names.
    validator = kind({**schema, "required": []}, registry=referencing.Registry())
    found: dict[str, str] = {}
    try:
        for error in validator.iter_errors(values):
            name = str(error.path[0]) if error.path else ""
            quotes_secret = name in secret or (secret and not name)
            found.setdefault(name, "it is not valid" if quotes_secret else error.message[:300])
            if len(found) == _FAULTS:
                break
    except Exception as error:  # A member's schema may be wrong in any way at all.
        return {"": f"the schema cannot be used ({type(error).__name__})"}
    return found


@functools.cache
def _with_linear_patterns(kind: Any) -> Any:
    """Python's own patterns can run for ever. One that pydantic's engine lacks goes unchecked."""
    import jsonschema

    def pattern(_: Any, wanted: str, value: Any, __: Json) -> Iterator[Exception]:
        with contextlib.suppress(SchemaError):
            matcher = SchemaValidator(core_schema.str_schema(pattern=wanted))
            if isinstance(value, str) and not matcher.isinstance_python(value):
                yield jsonschema.ValidationError(f"{value!r} does not match {wanted!r}")

    def additional(validator: Any, allowed: Any, value: Any, schema: Json) -> Iterator[Exception]:
        if "patternProperties" not in schema:
            yield from kind.VALIDATORS["additionalProperties"](validator, allowed, value, schema)

    ours = {"pattern": pattern, "additionalProperties": additional}
    unchecked = dict.fromkeys(["patternProperties", "unevaluatedProperties"], lambda *_: None)
    return jsonschema.validators.extend(kind, ours | unchecked)  # type: ignore[no-untyped-call]


def describe(found: dict[str, str]) -> str:
    return "; ".join(f"{name}: {why}" if name else why for name, why in found.items())


def kinds(field: Json) -> set[str]:
    options = field.get("anyOf") or field.get("oneOf")
    inner = [obj(option).get("type") for option in options] if isinstance(options, list) else []
    own = field["type"] if isinstance(field.get("type"), list) else [field.get("type")]
    return {kind for kind in [*own, *inner] if isinstance(kind, str)}


def _pairs_in(sentence: str) -> list[tuple[str, str]]:
    return [(key, _unquoted(value)) for key, value in _PAIR.findall(sentence)]


def _typer(schema: Json) -> Callable[[list[tuple[str, str]]], Json]:
    """Turns names and values as they were typed into a schema's, which it reads only once."""
    known = fields(schema)
    spelled = {fold(name): name for name in known}

    def as_values(pairs: list[tuple[str, str]]) -> Json:
        named = ((key if key in known else spelled.get(fold(key)), text) for key, text in pairs)
        return {name: typed(text, known[name]) for name, text in named if name}

    return as_values


def _unquoted(text: str) -> str:
    """A value in a sentence, less its quotes or the punctuation after it."""
    is_quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”")
    return text[1:-1] if is_quoted else text.rstrip(".,;?" if "(" in text else ".,;?)") or text
