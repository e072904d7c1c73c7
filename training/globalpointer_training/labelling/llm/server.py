"""One request to a server that speaks OpenAI's chat protocol, and what each of its errors means."""

import json
import logging
import os
import random
import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ...core.errors import InputError, import_extra
from .options import KEY_VARIABLE
from .replies import Reply, reply_with

logger = logging.getLogger(__name__)

RETRIES, RETRIES_AT_RATE_LIMIT = 5, 8  # With waits that double, the latter outlast a minute's window.
FIRST_WAIT_SECONDS, LONGEST_WAIT_SECONDS, TIMEOUT_SECONDS = 0.5, 120, 300

_STOPPING = {
    401: f"refuses the key. Set {KEY_VARIABLE} to one that it knows",
    402: "asks for payment, or its quota is used up",
    403: f"does not allow this with the key in {KEY_VARIABLE}",
    404: "does not know the model or the path. Check --llm-model, and that --llm ends as in /v1",
    405: "takes no chat at this path. Check that --llm ends as in /v1",
} | dict.fromkeys((301, 302, 303, 307, 308), "redirects elsewhere, and texts go only where --llm says")
# Providers send these under other statuses, in one field of the error or another.
_REAL_STATUSES = {
    "invalid_api_key|API_KEY_INVALID": 401,
    r'insufficient_quota|"quotaId": "\w*PerDay': 402,
    "model_not_found": 404,
}
_MODERATED = re.compile(
    r"(?i)flagged|moderation|content[_ ](filter|policy|management)|ResponsibleAIPolicy|data_inspection_failed"
    r"|content violates"
)
_OVER_CONTEXT = re.compile(r"(?i)context[_ ](length|size|window)|prompt is too long")
_OPTIONAL_FIELDS = {  # An error often names what the server makes of a field, and not the field.
    "temperature": "temperature",
    "response_format": "response.?(format|schema|mime)|json.?(schema|mode)|structured.?output|guided.?(decoding|json)",
}
_UNREACHABLE = 0  # In place of a status.


class NoReply(Exception):
    """The server gave no answer for this text, though it may for others."""

    def __init__(self, status: int, body: Any, headers: Mapping[str, str] = {}) -> None:
        self.status, self.headers = status, headers
        body = body[0] if isinstance(body, list) and body else body  # Gemini sends a list of one.
        self.body = body.get("error", body) if isinstance(body, dict) else body
        self.whole = json.dumps(self.body, ensure_ascii=False, default=str)

    def __str__(self) -> str:
        message = str(self.body.get("message", self.body) if isinstance(self.body, dict) else self.body)
        start = "It could not be reached" if self.is_unreachable else f"It answered {self.status}"
        return f"{start}: {_without_key(message)[:300]!r}"

    @property
    def is_unreachable(self) -> bool:
        return self.status == _UNREACHABLE

    @property
    def is_about_length(self) -> bool:
        return self.status == 413 or (self.status == 400 and bool(_OVER_CONTEXT.search(self.whole)))


class Server:
    """Once `stopping` is set, it sends nothing more."""

    def __init__(self, url: str, stopping: threading.Event) -> None:
        self._openai = openai = import_extra("openai", "llm")
        self.url, self._stopping, self._lock = url, stopping, threading.Lock()
        self._accepted_fields, self._refused_fields = set[str](), set[str]()
        if not (_key().isascii() and _key().isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a character that no key has.")
        self._client = openai.OpenAI(
            base_url=url,
            api_key=_key() or "none",  # The client wants one, though a local server does not.
            max_retries=0,  # It sees neither a wait nor an error in the body.
            timeout=openai.Timeout(TIMEOUT_SECONDS, connect=10),
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def ask(self, request: dict[str, Any]) -> Reply:
        """A fault that would hit every text, such as a wrong key, is an `InputError`."""
        retries, suspect = 0, None
        while True:
            request = {name: value for name, value in request.items() if name not in self._refused_fields}
            try:
                reply = self._post(request)
                if suspect:
                    self._give_up(*suspect)
                return reply
            except NoReply as failure:
                if failure.status in (400, 403, 451) and _MODERATED.search(failure.whole):
                    return reply_with("", "refusal") | {"error": _without_key(failure.whole)}
                if field := _named_field(request, failure):
                    self._give_up(field, failure)
                else:
                    self._stop_if_hopeless(failure)
                    field = self._untried_field(request, failure)
                    suspect = (field, failure) if field else suspect
                if field:
                    del request[field]
                    wait: float | None = 0
                else:
                    wait, retries = _wait_after(failure, retries), retries + 1
                if wait is None or self._stopping.wait(wait):
                    raise

    def close(self) -> None:
        self._client.close()

    def _post(self, request: dict[str, Any]) -> Reply:
        try:
            reply = self._client.post("/chat/completions", body=request, cast_to=object)
        except self._openai.APIStatusError as error:
            raise NoReply(error.status_code, error.body, error.response.headers) from None
        except self._openai.APIError as error:
            raise NoReply(_UNREACHABLE, error.__cause__ or error) from None
        except ValueError:  # A gateway that fails after it has sent its headers leaves the JSON unfinished.
            raise NoReply(502, "This is no JSON.") from None
        match reply[0] if isinstance(reply, list) and reply else reply:  # OpenRouter sends 200 before the model starts.
            case {"error": {"code": int(status)} as said} | {"choices": [{"error": {"code": int(status)} as said}]}:
                raise NoReply(status if 400 <= status < 600 else 502, said)
            case {"choices": [{"finish_reason": "error" | "insufficient_system_resource"} as said]}:
                raise NoReply(502, said)
            case {"error": said} | {"choices": [{"error": said}]} if said:
                raise NoReply(502, said)
            case {"choices": [dict(), *_]} as completion:
                self._accepted_fields.update(request)
                return completion
        raise NoReply(200, "This is no chat completion.")

    def _untried_field(self, request: dict[str, Any], failure: NoReply) -> str | None:
        """A refusal that names no field may be about one that has never worked."""
        if failure.status not in (400, 422) or failure.is_about_length:
            return None
        return next((name for name in _OPTIONAL_FIELDS if name in request.keys() - self._accepted_fields), None)

    def _give_up(self, field: str, failure: NoReply) -> None:
        """If it never worked, no later request has it."""
        with self._lock:
            if field not in self._accepted_fields and field not in self._refused_fields:
                self._refused_fields.add(field)
                logger.warning(f"{self.url} refuses {field!r}, so the requests go without it. {failure}")

    def _stop_if_hopeless(self, failure: NoReply) -> None:
        statuses = (status for words, status in _REAL_STATUSES.items() if re.search(words, failure.whole))
        if cause := _STOPPING.get(next(statuses, failure.status)):
            raise InputError(f"{self.url} {cause}. {failure}") from None


def _named_field(request: dict[str, Any], failure: NoReply) -> str | None:
    """One that the error names, and that the job can do without."""
    named = (name for name, words in _OPTIONAL_FIELDS.items() if re.search(words, failure.whole, re.IGNORECASE))
    return next((name for name in named if name in request and failure.status != 429), None)


def _wait_after(failure: NoReply, retries: int) -> float | None:
    """The seconds until the next attempt, or `None` if there is to be none."""
    may_pass = failure.is_unreachable or failure.status in (408, 409, 429) or failure.status >= 500
    if not may_pass or retries >= (RETRIES_AT_RATE_LIMIT if failure.status == 429 else RETRIES):
        return None
    wait = max(_stated_waits(failure), default=FIRST_WAIT_SECONDS * 2**retries * random.uniform(0.75, 1))
    return max(wait, 0) if wait <= LONGEST_WAIT_SECONDS else None


def _stated_waits(failure: NoReply) -> list[float]:
    # Gemini rounds down to whole seconds. A gateway may pass its error on as a string of JSON.
    waits = [float(seconds) + 1 for seconds in re.findall(r'retryDelay[\\": ]+(\d+(?:\.\d+)?)s', failure.whole)]
    with suppress(KeyError, ValueError):
        return [*waits, float(failure.headers["retry-after-ms"]) / 1000]
    with suppress(KeyError, ValueError):
        return [*waits, float(failure.headers["retry-after"])]
    with suppress(KeyError, ValueError):
        return [*waits, parsedate_to_datetime(failure.headers["retry-after"]).timestamp() - time.time()]
    return waits


def _key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def _without_key(said: str) -> str:
    """Some servers repeat the key in their errors."""
    return said.replace(_key(), "[the key]") if _key() else said
