"""Skipping an agent that keeps failing, so that questions do not each wait for it."""

import time

THRESHOLD = 5
PAUSE = 5.0


class Breaker:
    def __init__(self) -> None:
        self._failures = 0
        self._last = self._until = 0.0

    @property
    def tripped(self) -> bool:
        return self._failures >= THRESHOLD

    def admits(self) -> bool:
        """Whether to make a call. While tripped, one call in each pause goes through as a probe."""
        if not self.tripped:
            return True
        if time.monotonic() < self._until:
            return False
        self._until = time.monotonic() + PAUSE
        return True

    def failed(self, began: float) -> None:
        """Calls that were under way together count once, since one cut link fails them all."""
        if began >= self._last:
            self._failures += 1
            self._last = time.monotonic()
            self._until = time.monotonic() + PAUSE

    def reset(self) -> None:
        self._failures = 0
