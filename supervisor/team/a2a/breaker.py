"""Skipping an agent that keeps failing, so that questions do not each wait for it.

A failure may be the question's fault, so it counts against its caller alone. The agent is skipped
for everyone only when it cannot be reached, or fails for several callers in a row.
"""

import time

THRESHOLD = 5
PAUSE = 5.0
_MAX_CALLERS = 1000


class _Streak:
    def __init__(self) -> None:
        self._failures = 0
        self._last = self._probed = 0.0

    @property
    def tripped(self) -> bool:
        return self._failures >= THRESHOLD

    def admits(self) -> bool:
        """While tripped, one call in each pause goes through as a probe."""
        if not self.tripped:
            return True
        if time.monotonic() < max(self._last, self._probed) + PAUSE:
            return False
        self._probed = time.monotonic()
        return True

    def failed(self, began: float) -> None:
        """Calls that were under way together count once, since one cut link fails them all."""
        if began >= self._last:
            self._failures += 1
            self._last = time.monotonic()


class Breaker:
    def __init__(self) -> None:
        self._everyone = _Streak()
        self._callers: dict[str, _Streak] = {}

    @property
    def tripped(self) -> bool:
        """For anyone."""
        return self._everyone.tripped or any(own.tripped for own in self._callers.values())

    def admits(self, caller: str) -> bool:
        # One who keeps failing has a probe of their own, and so cannot use up the others'.
        own = self._callers.get(caller)
        return (own if own and own.tripped else self._everyone).admits()

    def failed(self, caller: str, began: float, unreachable: bool = False) -> None:
        if unreachable or caller not in self._callers:
            self._everyone.failed(began)
        if caller in self._callers or len(self._callers) < _MAX_CALLERS:
            self._callers.setdefault(caller, _Streak()).failed(began)

    def reset(self) -> None:
        if self._callers:
            self._everyone, self._callers = _Streak(), {}
