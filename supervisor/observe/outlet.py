"""Log lines leave by a thread of their own, so a pipe that nobody reads stops no request."""

import logging
import os
import queue
import select
import threading
import time
from typing import TextIO

from prometheus_client import Counter

DROPPED = Counter(
    "a2a_supervisor_log_lines_dropped", "Log lines that stderr did not take", registry=None
)
BACKLOG = 4 * 2**20
"""Bytes that may wait to be written. Lines past that are dropped."""
_GATHER = 0.02
"""Seconds in which lines gather, since each waking of the thread costs more than its line."""


class Outlet(logging.Handler):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        # Not the stream itself: a thread that is stuck holding its lock would abort our exit.
        self._descriptor, self._encoding = stream.fileno(), stream.encoding
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._taken = self._written = 0
        """Bytes so far. Each has one writer, so they need no lock."""
        threading.Thread(target=self._drain, name="logs", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        if self._taken - self._written > BACKLOG:
            return DROPPED.inc()
        try:
            line = f"{self.format(record)}\n".encode(self._encoding, "backslashreplace")
        except Exception:
            return self.handleError(record)
        self._taken += len(line)
        return self._lines.put(line)

    def flush(self) -> None:
        deadline = time.monotonic() + 1
        while self._written < self._taken and time.monotonic() < deadline:
            time.sleep(0.005)

    def _drain(self) -> None:
        while True:
            lines = [self._lines.get()]
            time.sleep(_GATHER)
            lines += [self._lines.get() for _ in range(self._lines.qsize())]
            try:
                self._write(memoryview(b"".join(lines)))
            except OSError:
                DROPPED.inc(len(lines))
            self._written += sum(map(len, lines))

    def _write(self, rest: memoryview) -> None:
        while rest:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:  # Whoever shares the pipe has made it so.
                select.select([], [self._descriptor], [])
