"""Keeps a fault that lasts from flooding the log."""

import time


class Reminders:
    def __init__(self, seconds: float = 60.0) -> None:
        self._seconds = seconds
        self._told: dict[str, float] = {}

    def due(self, subject: str = "") -> bool:
        """True the first time, and then at most once in so many seconds."""
        now = time.monotonic()
        if subject in self._told and now - self._told[subject] < self._seconds:
            return False
        self._told[subject] = now
        return True
