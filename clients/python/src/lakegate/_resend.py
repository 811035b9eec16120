"""The rules by which a call is sent again."""

import random
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from typing import TypeVar

from lakegate._errors import LakegateError, OutcomeUnknownError

Reply = TypeVar("Reply")

DEFAULT_RESEND_SECONDS = 30.0
FIRST_DELAY_SECONDS = 0.05
MAX_DELAY_SECONDS = 2.0
MAX_DOUBLINGS = 16

# After these, the write may have committed or not.
UNDECIDED = {"UNAVAILABLE", "UNKNOWN", "CANCELLED", "DEADLINE_EXCEEDED", "INTERNAL"}
# These refuse a try before its id is looked up, and so say nothing about an earlier try.
AT_THE_DOOR = {"UNAUTHENTICATED", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "NOT_FOUND", "UNIMPLEMENTED"}
# So do these: a table that cannot be opened cannot be asked for an id.
UNOPENED = {"TABLE_REPLACED", "TABLE_CORRUPT", "TABLE_DIVERGED", "UNSUPPORTED_FEATURE"}


@dataclass(frozen=True)
class Clock:
    """Time and chance, which a test may replace."""

    now: Callable[[], float] = time.time
    sleep: Callable[[float], None] = time.sleep
    random: Callable[[], float] = random.random
    uuid: Callable[[], object] = uuid.uuid4

    def backoff(self, failures: int) -> float:
        """Chance keeps callers that failed together from returning together."""
        longest = min(FIRST_DELAY_SECONDS * 2.0 ** min(failures - 1, MAX_DOUBLINGS), MAX_DELAY_SECONDS)
        return longest * (0.5 + self.random() / 2)


def persist(clock: Clock, seconds: float, send: Callable[[], Reply]) -> Reply:
    """Repeats a call that is safe to repeat, while the server is away or busy."""
    failures = count(1)
    give_up_at = None
    while True:
        try:
            return send()
        except LakegateError as error:
            if error.code != "UNAVAILABLE" and error.reason != "QUEUE_FULL":
                raise
            delay = max(clock.backoff(next(failures)), error.retry_delay)
            give_up_at = give_up_at or clock.now() + seconds
            if clock.now() + delay > give_up_at:
                raise
        clock.sleep(delay)


def send_once(
    clock: Clock,
    seconds: float,
    request_id: str | None,
    first_sent_at: datetime | None,
    send: Callable[[str, datetime | None], Reply],
) -> Reply:
    """Sends a write under one request id until the server decides it, so that it commits at most once."""
    own_id = request_id or str(clock.uuid())
    started = first_sent_at or datetime.fromtimestamp(clock.now(), UTC)
    doubts: list[LakegateError] = []

    def send_and_watch() -> Reply:
        try:
            return send(own_id, started if doubts or first_sent_at else None)
        except LakegateError as error:
            if error.code in UNDECIDED or error.reason == "REQUEST_EXPIRED":
                doubts.append(error)
            raise

    try:
        return persist(clock, seconds, send_and_watch)
    except LakegateError as error:
        if doubts and (error is doubts[-1] or error.code in AT_THE_DOOR or error.reason in UNOPENED):
            raise OutcomeUnknownError(error, own_id, started) from error
        raise
    except Exception as error:
        if doubts:
            raise OutcomeUnknownError(doubts[-1], own_id, started) from error
        raise
