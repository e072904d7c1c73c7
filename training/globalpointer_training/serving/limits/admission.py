"""Which requests are let in: those with the key, while there is room for their number and for their bytes."""

import base64
import hmac
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Lock

from ..options import Limits
from .refusals import Refusal, over_limit

SHORT_BODY = 2000  # In bytes. A request that is no longer costs the model about one window at most.

_ALWAYS_ROOM = 100_000  # A request may hold this many bytes however full the server is.


class Admission:
    def __init__(self, limits: Limits) -> None:
        self.limits, self.lock = limits, Lock()
        self.requests = self.short_requests = self.held_bytes = 0

    @contextmanager
    def request(self, body_bytes: int) -> Iterator[None]:
        """The last eighth of the queue is kept for short requests, since long ones may fill the rest for minutes."""
        is_short, limit = body_bytes <= SHORT_BODY, self.limits.max_queue
        if self.requests >= (limit if is_short else limit - limit // 8):
            raise over_limit(429, f"The queue is full, with {self.requests:,} requests.", "max_queue")
        self.requests += 1
        self.short_requests += is_short
        try:
            with Reservation(self) as reservation:
                reservation.add(body_bytes)
                yield
        finally:
            self.requests -= 1
            self.short_requests -= is_short


class Reservation:
    """Bytes that count towards `max_held_bytes` until its block ends. Any thread may add to them."""

    def __init__(self, admission: Admission) -> None:
        self._admission, self.bytes, self._is_over = admission, 0, False

    def __enter__(self) -> "Reservation":
        return self

    def __exit__(self, *_: object) -> None:
        with self._admission.lock:
            self._admission.held_bytes -= self.bytes
            self._is_over = True

    def add(self, size: int) -> None:
        admission, limit = self._admission, self._admission.limits.max_held_bytes
        with admission.lock:
            if self._is_over:
                return
            # A request that was refused while it was alone would be refused again at every try.
            is_exempt = admission.requests == 1 or self.bytes + size <= _ALWAYS_ROOM
            if admission.held_bytes + size > limit and not is_exempt:
                raise over_limit(429, f"The requests under way would hold more than {limit:,} bytes.", "max_held_bytes")
            self.bytes += size
            admission.held_bytes += size


def check_key(authorization: str, api_key: str) -> None:
    """A key with accents comes in UTF-8 from curl and browsers, and in Latin-1 from Python's clients."""
    if not (given := _key_in(authorization)):
        raise Refusal(401, "This needs the API key, as a bearer token or as the password of basic auth.")
    spellings = (given, given.decode("latin-1").encode())
    if not any(hmac.compare_digest(spelling, api_key.encode()) for spelling in spellings):
        raise Refusal(401, "The API key is wrong.")


def _key_in(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    if scheme.lower() == "basic":  # The only kind that Label Studio sends.
        with suppress(ValueError):
            return base64.b64decode(credentials).partition(b":")[2]
    return credentials.encode("latin-1")
