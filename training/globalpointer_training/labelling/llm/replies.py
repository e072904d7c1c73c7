"""What a server's reply says: the quotations by type, or why it has none. Providers differ in where they put them."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import islice
from typing import Any

from ...formats.annotations.generated import THOUGHTS, json_in

REFUSED, CUT_OFF, UNREADABLE = "were refused", "had an answer that was cut off", "had an unreadable answer"
PROMPT_CUT = "were cut short by the server"

Reply = dict[str, Any]  # A chat completion, whole.
Quotations = dict[str, list[str] | None]  # Also of types that the schema lacks. `None` where the answer leaves it open.

_ENDINGS = {"refusal": REFUSED, "content_filter": REFUSED, "length": CUT_OFF, "model_length": CUT_OFF}
_KEY = re.compile(r"""["']([^"']+)["']\s*:""")
_MOST_OBJECTS = 1000
_SMALLEST_WINDOW = 256
_FULL_WINDOWS = {2**power + shift for power in range(9, 20) for shift in (-1, 0, 2)}  # What Ollama cuts a prompt to.


def reply_with(content: str, ending: str, prompt_tokens: int = 0, answer_tokens: int = 0) -> Reply:
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": answer_tokens}
    return {"choices": [{"message": {"content": content}, "finish_reason": ending}], "usage": usage}


def tokens_of(reply: Reply) -> tuple[int, int]:
    """The prompt's and the answer's, or 0 where the server does not say."""
    match reply.get("usage"):
        case {"prompt_tokens": int(prompt), "completion_tokens": int(answer)}:
            return prompt, answer
        case {"prompt_tokens": int(prompt)}:
            return prompt, 0
    return 0, 0


def read_reply(reply: Reply, messages: list[dict[str, str]], labels: list[str]) -> Quotations | str:
    choice = reply["choices"][0]
    message = choice["message"] if isinstance(choice.get("message"), dict) else {}
    # Gemini adds its reason after a colon.
    ending = "refusal" if message.get("refusal") else str(choice.get("finish_reason")).partition(":")[0]
    if _was_prompt_cut(reply, messages):
        return PROMPT_CUT
    if ending in _ENDINGS:
        return _ENDINGS[ending]
    quotations = _quotations(_answer_in(message), labels)
    return UNREADABLE if quotations is None else quotations


def _was_prompt_cut(reply: Reply, messages: list[dict[str, str]]) -> bool:
    """Only the count of tokens shows it: it is too low for any tokenizer, or a long text just fills a usual window."""
    if (tokens := tokens_of(reply)[0]) < _SMALLEST_WINDOW:
        return False
    prompt = " ".join(message["content"] for message in messages)
    words = [word for word in prompt.split() if any(map(str.isalnum, word))]
    if tokens < max(0.9 * len(words), len(re.sub(r"[\W_]+", "", prompt).encode()) / 16):
        return True
    may_be_ollama = reply.get("system_fingerprint") in (None, "fp_ollama")
    is_long = 2 * len(messages[-1]["content"]) > len(prompt) and len(prompt.encode()) / 4 > tokens
    return may_be_ollama and is_long and tokens in _FULL_WINDOWS


def _answer_in(message: dict[str, Any]) -> str:
    """What follows the model's thoughts. If nothing does, the server took the answer for thoughts too."""
    content = message.get("content")
    said = _text_of(content)
    final = said[thoughts.end() :] if (thoughts := THOUGHTS.match(said)) else said
    match message.get("tool_calls"):
        case [{"function": {"arguments": str(arguments)}}]:
            return arguments
    others = (message.get("reasoning_content"), message.get("reasoning"), said)
    return next((text for text in (final, *map(_text_of, others)) if text.strip()), _text_of(content, "thinking"))


def _text_of(content: Any, kind: str = "text") -> str:
    """Content is a string, a list of chunks of several kinds, or JSON that the server has parsed."""
    if isinstance(content, dict):
        return json.dumps(content)
    if isinstance(content, list):
        return "".join(_text_of(chunk.get(kind) if isinstance(chunk, dict) else chunk) for chunk in content)
    return content if isinstance(content, str) else ""


def _quotations(answer: str, labels: list[str]) -> Quotations | None:
    """It is `None` if the answer has another shape."""
    names = {_loosely(label): label for label in labels}

    def label_of(key: Any) -> str:
        return key if key in labels else names.get(_loosely(key), key)

    content = _last_object(answer, set(names)) or _loose_object(answer)
    if not isinstance(content, Mapping) or (content and not any(label_of(key) in labels for key in content)):
        return None
    lists = _joined([(label_of(key), value) for key, value in content.items()])
    if any(isinstance(item, list | Mapping) for label in labels for item in lists.get(label, ())):
        return None
    # A type that is left out has no entities, unless an unknown key may have been meant for it.
    unsaid: Quotations = dict.fromkeys(labels if lists.keys() - labels else ())
    return unsaid | {label: [str(item) for item in items if item not in (None, "")] for label, items in lists.items()}


def _loosely(name: Any) -> str:
    return re.sub(r"[\s_:-]+", "", str(name)).casefold().removesuffix("s")


def _last_object(answer: str, names: set[str]) -> dict[str, list[Any]]:
    """The last JSON object with one of the names, wherever it stands. Objects in a row count as one."""
    decoder, last, end = json.JSONDecoder(object_pairs_hook=_joined), dict[str, list[Any]](), 0
    for opening in islice(re.finditer(r'\{\s*"', answer), _MOST_OBJECTS):
        if (start := opening.start()) < end:
            continue
        try:
            content, stop = decoder.raw_decode(answer, start)
        except (ValueError, RecursionError):
            continue
        earlier = {} if answer[end:start].strip(", \t\r\n") else last
        if earlier or not names.isdisjoint(map(_loosely, content)):
            last, end = _joined([*earlier.items(), *content.items()]), stop
    return last


def _loose_object(answer: str) -> Any:
    """In Python's spelling, or with a comma too many. That parser keeps only the last value of a repeated key."""
    keys = Counter(_KEY.findall(answer))
    content = json_in(answer)
    return None if isinstance(content, Mapping) and any(keys[key] > 1 for key in content) else content


def _joined(pairs: list[tuple[str, Any]]) -> dict[str, list[Any]]:
    """A key that is repeated keeps all of its values."""
    lists: dict[str, list[Any]] = {}
    for key, value in pairs:
        lists.setdefault(key, []).extend(value if isinstance(value, list) else [value])
    return lists
