"""Requests per minute, for each caller: a bucket that holds a minute's worth and refills evenly."""

import math
import time

from protocol.errors import RateLimited


class RateLimit:
    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._cost = 60 / per_minute
        self._full_at: dict[str, float] = {}
        self._swept = 0.0

    def take(self, caller: str) -> None:
        """Raises `RateLimited` if the caller's bucket is empty."""
        now = time.monotonic()
        if now - self._swept > 60:
            self._full_at = {who: when for who, when in self._full_at.items() if when > now}
            self._swept = now
        full_at = max(self._full_at.get(caller, now), now) + self._cost
        if (early := full_at - now - 60) > 1e-6:
            limit = f"your limit of {self._per_minute} requests a minute is reached"
            raise RateLimited(limit, retry_after=math.ceil(early))
        self._full_at[caller] = full_at
