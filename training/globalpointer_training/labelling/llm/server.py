"""One request to a server that speaks OpenAI's chat protocol. The `openai` client does the retrying."""

import os
from typing import Any, NamedTuple

from ...core.errors import InputError, import_extra
from .options import KEY_VARIABLE

RETRIES, TIMEOUT_SECONDS = 5, 300

_STOPPING = {
    401: f"refuses the key. Set {KEY_VARIABLE} to one that it knows",
    402: "asks for payment",
    403: f"does not allow this with the key in {KEY_VARIABLE}",
    404: "does not know the model or the path. Check --llm-model, and that --llm ends as in /v1",
    405: "takes no chat at this path. Check that --llm ends as in /v1",
} | dict.fromkeys((301, 302, 303, 307, 308), "redirects elsewhere, and texts go only where --llm says")
_STOPPING_CODES = {"invalid_api_key": 401, "insufficient_quota": 402, "model_not_found": 404}


class Reply(NamedTuple):
    content: str
    ending: str = "stop"  # The protocol's `finish_reason`, or "refusal".
    prompt_tokens: int = 0
    answer_tokens: int = 0


class NoReply(Exception):
    """The server gave no answer for this text, though it may for others."""

    def __init__(self, cause: str, is_unreachable: bool = False) -> None:
        super().__init__(cause)
        self.is_unreachable = is_unreachable


class Server:
    def __init__(self, url: str) -> None:
        self._openai = openai = import_extra("openai", "llm")
        self.url, self._key, self._takes_temperature = url, os.environ.get(KEY_VARIABLE, "").strip(), True
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"{KEY_VARIABLE} holds a character that no key has.")
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key or "none",  # The client wants one, though a local server does not.
            max_retries=RETRIES,
            timeout=openai.Timeout(TIMEOUT_SECONDS, connect=10),
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def ask(self, request: dict[str, Any]) -> Reply:
        """A fault that would hit every text, such as a wrong key, is an `InputError`."""
        if not self._takes_temperature:
            request = {name: value for name, value in request.items() if name != "temperature"}
        try:
            return _reply(self._client.post("/chat/completions", body=request, cast_to=object))
        except self._openai.APIStatusError as error:
            if error.param == "temperature" and request.get("temperature") == 0:  # Reasoning models have a fixed one.
                self._takes_temperature = False
                return self.ask(request)
            said = f"It answered {error.status_code}: {self._without_key(error.body)}"
            if cause := _STOPPING.get(_STOPPING_CODES.get(str(error.code), error.status_code)):
                raise InputError(f"{self.url} {cause}. {said}") from None
            raise NoReply(said) from None
        except self._openai.APIError as error:
            cause = f"It could not be reached: {self._without_key(error.__cause__ or error)}"
            raise NoReply(cause, is_unreachable=True) from None
        except (AttributeError, LookupError, TypeError, ValueError):
            raise NoReply("Its answer is no chat completion.") from None

    def close(self) -> None:
        self._client.close()

    def _without_key(self, said: Any) -> str:
        """Some servers repeat the key in their errors."""
        message = str(said.get("message", said) if isinstance(said, dict) else said)
        return repr((message.replace(self._key, "[the key]") if self._key else message)[:300])


def _reply(completion: Any) -> Reply:
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    ending = "refusal" if choice["message"].get("refusal") else choice.get("finish_reason") or "stop"
    tokens = (int(usage.get(name) or 0) for name in ("prompt_tokens", "completion_tokens"))
    content = choice["message"].get("content")
    return Reply(content if isinstance(content, str) else "", str(ending), *tokens)
