"""Asking about many texts: side by side, in order, and about each only once."""

import threading
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any

from ...core.document import Document
from ...core.errors import InputError
from .kept_answers import KeptAnswers
from .options import LlmOptions
from .prompts import Prompt
from .server import NoReply, Reply, Server

MAX_TEXT_CHARACTERS = 50_000
MOST_FAILURES_IN_A_ROW = 10
READ_AHEAD, GRACE_SECONDS = 1000, 3

REFUSED, CUT_OFF, UNREADABLE = "were refused", "had an answer that was cut off", "had an unreadable answer"
NO_REPLY, TOO_LONG = "got no answer", f"are longer than the limit of {MAX_TEXT_CHARACTERS:,} characters"
_ENDINGS = {"refusal": REFUSED, "content_filter": REFUSED, "length": CUT_OFF}

Outcome = dict[str, list[str]] | str  # Quotations by type, or why there are none.


class Asker:
    """`spent` counts the requests and their tokens. `last_failure` is what the server last said in place of a reply."""

    def __init__(self, options: LlmOptions, answers: Path) -> None:
        self.prompt, self.answers, self._options = Prompt(options), answers, options
        self.spent, self.last_failure = Counter[str](), ""
        self._failures_in_a_row, self._lock = 0, threading.Lock()
        self._fatal: InputError | None = None

    def plan(self, documents: Iterable[Document]) -> dict[str, Any]:
        """What a run would send."""
        count, lacking, first = 0, set(), None
        with closing(KeptAnswers(self.answers if self.answers.exists() else None)) as kept:
            for document in documents:
                count += 1
                if self._known(text := document["text"], kept) is None:
                    lacking.add(self.prompt.key(text))
                    first = first or text
        return {"texts": count, "requests": len(lacking), "request": self.prompt.request(first or "")}

    def __call__(self, documents: Iterable[Document]) -> Iterator[tuple[Document, Outcome]]:
        with (
            closing(Server(str(self._options.llm))) as server,
            closing(KeptAnswers(self.answers)) as kept,
            ThreadPool(self._options.concurrency) as pool,  # Its threads never keep a stopped command alive.
        ):
            asked: dict[str, AsyncResult[Outcome]] = {}
            try:
                yield from self._in_order(documents, server, kept, pool, asked)
            finally:  # No more requests start, and those under way get a moment to be kept.
                self._fatal, deadline = self._fatal or InputError("Stopped."), time.monotonic() + GRACE_SECONDS
                for result in asked.values():
                    result.wait(max(0, deadline - time.monotonic()))

    def _in_order(
        self, documents: Iterable[Document], server: Server, kept: KeptAnswers, pool: ThreadPool, asked: dict[str, Any]
    ) -> Iterator[tuple[Document, Outcome]]:
        waiting: deque[tuple[Document, Any]] = deque()

        def oldest() -> tuple[Document, Outcome]:
            document, outcome = waiting.popleft()
            if isinstance(outcome, AsyncResult) and isinstance(outcome := outcome.get(), dict):
                asked.pop(document["text"], None)  # A failure stays, so that a copy of its text is not sent again.
            return document, outcome

        for document in documents:
            text = document["text"]
            if (outcome := asked.get(text) or self._known(text, kept)) is None:
                outcome = asked[text] = pool.apply_async(self._ask, (text, server, kept))
                if not self.spent["requests"]:  # Until one is answered they go alone, as the key may be wrong.
                    outcome.get()
            elif isinstance(outcome, dict):  # A repeated command asks only about the failures, which are not in a row.
                self._failures_in_a_row = 0
            waiting.append((document, outcome))
            if len(waiting) > READ_AHEAD:
                yield oldest()
        while waiting:
            yield oldest()

    def _known(self, text: str, kept: KeptAnswers) -> Outcome | None:
        """The outcome, if it needs no request."""
        if not text.strip():
            return {}
        if len(text) > MAX_TEXT_CHARACTERS:
            return TOO_LONG
        if (reply := kept.get(self.prompt.key(text))) is None:
            return None
        outcome = self._read(reply)
        return None if isinstance(outcome, str) and self._options.retry_failed else outcome

    def _ask(self, text: str, server: Server, kept: KeptAnswers) -> Outcome:
        if self._fatal:
            raise self._fatal
        try:
            reply = server.ask(self.prompt.request(text))
        except NoReply as failure:
            self._note_failure(failure, server)
            return NO_REPLY
        except InputError as error:
            self._fatal = error
            raise
        kept.put(self.prompt.key(text), reply)
        with self._lock:
            self._failures_in_a_row = 0
            self.spent.update(requests=1, prompt_tokens=reply.prompt_tokens, answer_tokens=reply.answer_tokens)
        return self._read(reply)

    def _note_failure(self, failure: NoReply, server: Server) -> None:
        with self._lock:
            self.last_failure = str(failure)
            self._failures_in_a_row += 1
            is_unreachable = failure.is_unreachable and not self.spent["requests"]
            if is_unreachable or self._failures_in_a_row >= MOST_FAILURES_IN_A_ROW:
                self._fatal = InputError(f"{server.url} gives no answers. {failure} Earlier answers are kept.")
                raise self._fatal

    def _read(self, reply: Reply) -> Outcome:
        if reply.ending in _ENDINGS:
            return _ENDINGS[reply.ending]
        quotations = self.prompt.quotations(reply.content)
        return UNREADABLE if quotations is None else quotations
