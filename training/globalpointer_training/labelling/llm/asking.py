"""Asking about many texts: side by side, in order, about each only once, and no longer than it is of use."""

import logging
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path
from typing import Any

from ...core.document import Document
from ...core.errors import InputError
from .kept_answers import KeptAnswers
from .options import LlmOptions
from .prompts import Prompt
from .replies import CUT_OFF, PROMPT_CUT, REFUSED, UNREADABLE, Quotations, Reply, read_reply, tokens_of
from .server import NoReply, Server

logger = logging.getLogger(__name__)

MAX_TEXT_CHARACTERS = 50_000
MOST_FAILURES_IN_A_ROW = 10
READ_AHEAD, SIGTERM_SECONDS = 1000, 3

NO_REPLY, TOO_LONG = "got no answer", f"are longer than the limit of {MAX_TEXT_CHARACTERS:,} characters"
# For each kind of reply that is kept though it is of no use.
_REMEDIES = {
    REFUSED: "The server may object to the schema or to an example.",
    CUT_OFF: """Allow longer answers, as in --llm-parameters '{"max_tokens": 4000}'.""",
    UNREADABLE: "The model must answer with JSON that has the schema's types, so try another.",
    PROMPT_CUT: "Give the model a longer context (in Ollama, set OLLAMA_CONTEXT_LENGTH), or send fewer examples.",
}

Outcome = Quotations | str  # The latter says why there are none.


class Asker:
    """`spent` counts the requests and their tokens. `last_failure` is what the server last said in place of a reply."""

    def __init__(self, options: LlmOptions, answers: Path) -> None:
        self.prompt, self.answers, self._options = Prompt(options), answers, options
        self.spent, self.last_failure = Counter[str](), ""
        self._failures_in_a_row, self._has_worked = Counter[str](), False
        self._under_way, self._lock = 0, threading.Condition()
        self._stopping = threading.Event()
        self._fatal: Exception = InputError("Stopped.")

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

    def __call__(self, documents: Iterable[Document]) -> Generator[tuple[Document, Outcome], None, None]:
        with (
            closing(Server(str(self._options.llm), self._stopping)) as server,
            closing(KeptAnswers(self.answers)) as kept,
            ThreadPool(self._options.concurrency) as pool,  # Its threads never keep a stopped command alive.
        ):
            patience = None
            try:
                yield from self._in_order(documents, server, kept, pool)
            except KeyboardInterrupt as interrupt:
                patience = SIGTERM_SECONDS if interrupt.args else None  # Nobody is there to send that a second time.
                raise
            finally:
                self._wait_for_answers(patience)

    def describe(self, failures: Counter[str]) -> str:
        """How many texts failed in each way, and what to do about it."""
        causes = ", ".join(f"{count:,} {cause}" for cause, count in failures.items())
        advice = [remedy for cause, remedy in _REMEDIES.items() if failures[cause]]
        if advice:
            advice.append("Those replies are kept, so only --retry-failed asks for them again.")
        if failures[NO_REPLY]:
            advice.append(f"The same command asks again where the server gave no answer. {self.last_failure}")
        return " ".join([f"{causes}.", *advice])

    def _in_order(
        self, documents: Iterable[Document], server: Server, kept: KeptAnswers, pool: ThreadPool
    ) -> Iterator[tuple[Document, Outcome]]:
        waiting, asked = deque[tuple[Document, Any]](), dict[str, AsyncResult[Outcome]]()
        follows_answer = is_answering = False

        def oldest() -> tuple[Document, Outcome]:
            document, outcome = waiting.popleft()
            if isinstance(outcome, AsyncResult) and isinstance(outcome := outcome.get(), dict):
                asked.pop(document["text"], None)  # A failure stays, so that a copy of its text is not sent again.
            return document, outcome

        for document in documents:
            text = document["text"]
            if (outcome := asked.get(text) or self._known(text, kept)) is None:
                outcome = asked[text] = pool.apply_async(self._ask, (text, follows_answer, server, kept))
                # Until one is of use they go alone, as the key or the model may be wrong.
                follows_answer, is_answering = False, is_answering or isinstance(outcome.get(), dict)
            elif isinstance(outcome, dict) and text.strip():
                follows_answer = True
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
        outcome = self._read(reply, text)
        return None if isinstance(outcome, str) and self._options.retry_failed else outcome

    def _read(self, reply: Reply, text: str) -> Outcome:
        return read_reply(reply, self.prompt.request(text)["messages"], self.prompt.labels)

    def _ask(self, text: str, follows_answer: bool, server: Server, kept: KeptAnswers) -> Outcome:
        with self._request():
            if follows_answer:  # A repeated command asks only about the failures, which are then not in a row.
                self._note({})
            try:
                reply = server.ask(self.prompt.request(text))
            except NoReply as failure:
                if self._stopping.is_set():
                    raise self._fatal from None
                self.last_failure = str(failure)
                if failure.is_unreachable and not self.spent["requests"]:
                    raise InputError(f"{server.url} gives no answers. {failure} Earlier answers are kept.") from None
                return self._note(NO_REPLY, is_about_text=failure.is_about_length)
            prompt_tokens, answer_tokens = tokens_of(reply)
            with self._lock:
                self.spent.update(requests=1, prompt_tokens=prompt_tokens, answer_tokens=answer_tokens)
            kept.put(self.prompt.key(text), reply)
            outcome = self._read(reply, text)
            return self._note(outcome, is_about_text=outcome == REFUSED and not prompt_tokens)

    @contextmanager
    def _request(self) -> Iterator[None]:
        """After the first error, no other starts."""
        with self._lock:
            if self._stopping.is_set():
                raise self._fatal
            self._under_way += 1
        try:
            yield
        except Exception as error:
            with self._lock:
                if not self._stopping.is_set():
                    self._fatal = error
                self._stopping.set()
            raise
        finally:
            with self._lock:
                self._under_way -= 1
                self._lock.notify_all()

    def _note(self, outcome: Outcome, is_about_text: bool = False) -> Outcome:
        """Texts that a working server turns away cost nothing, and a sorted feed may have many in a row."""
        with self._lock:
            if not isinstance(outcome, str):
                self._failures_in_a_row, self._has_worked = Counter(), True
            elif not (is_about_text and self._has_worked):
                self._failures_in_a_row[outcome] += 1
            if self._failures_in_a_row.total() >= MOST_FAILURES_IN_A_ROW:
                raise InputError(
                    f"Stopped, as {self._failures_in_a_row.total()} texts in a row got no labels from "
                    f"{self._options.llm}: {self.describe(self._failures_in_a_row)} Earlier answers are kept."
                )
        return outcome

    def _wait_for_answers(self, seconds: float | None) -> None:
        """Those under way are paid for."""
        with self._lock:
            self._stopping.set()
            if not self._lock.wait_for(lambda: not self._under_way, 0.1):
                logger.info(f"Waiting for {self._under_way} answers, to keep them. Press Ctrl-C to give them up.")
                self._lock.wait_for(lambda: not self._under_way, seconds)
