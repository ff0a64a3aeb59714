"""Log lines with fields, as text or JSON. Nothing in a field can start a line of its own."""

import json
import logging
import re
import sys
from typing import Any

from protocol.models import timestamp

logger = logging.getLogger("a2a_supervisor")

_BARE = re.compile(r"[\w.:/@,+-]+", re.ASCII)


def info(message: str, **fields: Any) -> None:
    _log(logging.INFO, message, fields)


def warning(message: str, **fields: Any) -> None:
    _log(logging.WARNING, message, fields)


def exception(message: str, **fields: Any) -> None:
    logger.exception(_said(message, fields), extra={"fields": fields})


def configure(format: str, level: str, handler: logging.Handler | None = None) -> None:
    """Send every library's lines to stderr. A program that embeds us does its own set-up."""
    handler = handler or logging.StreamHandler(sys.stderr)
    handler.setFormatter(Formatter(as_json=format == "json"))
    # Other libraries stay at warning: at debug level they log requests, secrets included.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False  # Never shown.
    logger.setLevel(level.upper())


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        time, level = timestamp(record.created), record.levelname.lower()
        message = record.getMessage()
        if self._as_json:
            return json.dumps({"time": time, "level": level, "event": message, **fields})
        return f"{time} {level:<7} {_line(message, fields)}"


def _log(level: int, message: str, fields: dict[str, Any]) -> None:
    if logger.isEnabledFor(level):  # Our own record skips the search for the calling frame.
        said, extra = _said(message, fields), {"fields": fields}
        logger.handle(logger.makeRecord(logger.name, level, "", 0, said, (), None, extra=extra))


def _said(message: str, fields: dict[str, Any]) -> str:
    """In a program that has set up no logging, Python prints the message and nothing else."""
    return message if logger.hasHandlers() else _line(message, fields)


def _line(message: str, fields: dict[str, Any]) -> str:
    pairs = "".join([f" {key}={_quote(value)}" for key, value in fields.items()])
    return (message if message.isprintable() else _quote(message)) + pairs


def _quote(value: Any) -> str:
    text = ",".join(value) if isinstance(value, list) else str(value)
    return text if _BARE.fullmatch(text) else json.dumps(text, ensure_ascii=not text.isprintable())
