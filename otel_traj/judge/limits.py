"""Asks the judge within the concurrency limit and the daily cap, which all workers share."""

import threading
from contextlib import suppress

from otel_traj.errors import Error, UnavailableError
from otel_traj.judge.settings import JudgeSettings
from otel_traj.llm.chat import Answer, ChatModel, LlmError, Question, Wording
from otel_traj.llm.endpoint import Endpoint
from otel_traj.store.db.database import Database
from otel_traj.store.judge import JudgeCalls
from otel_traj.store.queue import OUTAGES, renewing

_FIRST_POLL_S = 0.02
_LAST_POLL_S = 0.25
_WORDING = Wording(
    subject="The judge",
    model="--judge-model",
    base_url="--judge-base-url",
    api_key="OTEL_TRAJ_JUDGE_API_KEY",
    timeout="--judge-timeout",
    max_input_tokens="--judge-max-input-tokens",
)


class CapReachedError(Error):
    """No call to the judge starts before the next day."""


class LimitedJudge:
    def __init__(self, database: Database, name: str, settings: JudgeSettings) -> None:
        self.settings = settings
        self.stopped = threading.Event()
        endpoint = Endpoint(settings.base_url, settings.api_key)
        self._model = ChatModel(endpoint, name, timeout_s=settings.timeout_s, wording=_WORDING)
        self._calls = JudgeCalls(database)
        self._tickets: set[int] = set()

    def ask(self, question: Question) -> Answer:
        ticket = self._calls.join(question.expected_tokens)
        self._tickets.add(ticket)
        used_tokens = None
        try:
            with renewing(lambda: self._calls.renew(ticket)):
                self._wait_for_turn(ticket)
                answer = self._model.ask(question)
            used_tokens = answer.usage.total_tokens
            return answer
        except LlmError as error:
            used_tokens = error.billed_tokens
            raise
        finally:
            self._leave(ticket, used_tokens)

    def stop(self) -> None:
        """Calls under way cannot be interrupted, but they stop counting towards the concurrency limit."""
        self.stopped.set()
        for ticket in self._tickets.copy():
            self._leave(ticket, None)

    def _wait_for_turn(self, ticket: int) -> None:
        cap, delay_s = self.settings.daily_tokens, _FIRST_POLL_S
        while not self.stopped.is_set():
            turn = self._calls.start(ticket, self.settings.concurrency, cap)
            if turn == "started":
                return
            if turn == "capped":
                raise CapReachedError(
                    f"The judge's daily cap of {cap:,} tokens is reached. "
                    "Try again after midnight UTC, or raise --judge-daily-tokens."
                )
            if turn == "expired":
                break
            self.stopped.wait(delay_s)
            delay_s = min(delay_s * 2, _LAST_POLL_S)
        raise UnavailableError("The wait for the judge was interrupted. Try again.")

    def _leave(self, ticket: int, used_tokens: int | None) -> None:
        if ticket in self._tickets:
            self._tickets.discard(ticket)
            with suppress(*OUTAGES):  # Then the ticket expires.
                self._calls.leave(ticket, used_tokens)
