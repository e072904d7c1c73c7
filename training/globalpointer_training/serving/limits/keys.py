"""The API key."""

import base64
import hmac
from contextlib import suppress

from .refusals import Refusal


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
