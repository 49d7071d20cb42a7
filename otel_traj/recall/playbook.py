"""`playbook()` in an agent's own process: a cache of what the service offers, and each run's side of a trial."""

import os
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec
from opentelemetry.trace import Span

from otel_traj.capture import recorder
from otel_traj.capture.guard import Guard, warn_once
from otel_traj.capture.replaying import replay_now
from otel_traj.capture.scope import Scope, scope_now
from otel_traj.client import Client, offers
from otel_traj.client.offers import Offer
from otel_traj.dialects import names
from otel_traj.dialects.genai_writer import text_attributes
from otel_traj.errors import Error, UnavailableError
from otel_traj.recall.tool import current_agent, service_url

_FIRST_WAIT_S = 1.0
_TIMEOUT_S = 10.0
# An offer is fetched again after `_REFRESH_S` if a run has asked for it since, and else after `_IDLE_REFRESH_S`.
_REFRESH_S = 2.0
_IDLE_REFRESH_S = 30.0
_FORGET_AFTER_S = 86_400.0


class _Question(NamedTuple):
    agent_id: str
    version: int | None
    project: str | None
    repository: str | None


@dataclass
class _Entry:
    offer: Offer | None = None
    # Why the last fetch failed.
    failure: str | None = None
    asked_at: float = field(default_factory=time.monotonic)
    fetched_at: float | None = None
    changes: int = field(default_factory=lambda: offers.changes)
    first_wait_ends: float = field(default_factory=lambda: time.monotonic() + _FIRST_WAIT_S)

    @property
    def due_at(self) -> float:
        if self.fetched_at is None:
            return 0
        return self.fetched_at + (_REFRESH_S if self.asked_at > self.fetched_at else _IDLE_REFRESH_S)


class _Offers:
    """A cache of one service's offers, which a thread keeps fresh. While the service is away, the last ones stay."""

    def __init__(self, url: str | None) -> None:
        self._url = url
        self._entries: dict[_Question, _Entry] = {}
        self._is_away = False
        self.reset()

    def reset(self) -> None:
        """Starts afresh in a forked child, which has no refresh thread and must share no lock or connection."""
        self._changed = threading.Condition()
        self._is_running = False
        for entry in self._entries.values():
            entry.first_wait_ends = time.monotonic() + _FIRST_WAIT_S

    def get(self, question: _Question) -> Offer | None:
        with self._changed:
            if not self._is_running:
                # The client is made before the wait begins, so that loading certificates does not use the wait up.
                client = Client(self._url, timeout_s=_TIMEOUT_S)
                threading.Thread(target=self._refresh, args=(client,), name="otel-traj-playbook", daemon=True).start()
                self._is_running = True
            entry = self._entries.get(question) or self._entries.setdefault(question, _Entry())
            if entry.changes != offers.changes:
                entry = self._entries[question] = _Entry(entry.offer)
            due_at, entry.asked_at = entry.due_at, time.monotonic()
            if entry.due_at < due_at or entry.fetched_at is None:
                self._changed.notify_all()
            if not self._changed.wait_for(
                lambda: entry.fetched_at is not None or self._is_away, entry.first_wait_ends - time.monotonic()
            ):
                self._is_away = True
                warn_once("The service is slow to answer, so runs go without their playbook until it does.")
            # A failure is logged only when a run asks, since a service that stops after the last run is no trouble.
            if entry.failure:
                warn_once("playbook() has nothing new to give. %s", entry.failure)
            return entry.offer

    def _refresh(self, client: Client) -> None:
        with client:
            while due := self._next_due():
                question, entry = due
                offer, failure, is_away = entry.offer, None, True
                with Guard("fetching a playbook"):
                    try:
                        found = client.playbook_text(**question._asdict())
                        offer, is_away = msgspec.convert(found["offer"], Offer), False
                    except Error as error:
                        failure, is_away = str(error), isinstance(error, UnavailableError)
                with self._changed:
                    entry.offer, entry.failure, entry.fetched_at = offer, failure, time.monotonic()
                    self._is_away = is_away
                    self._changed.notify_all()

    def _next_due(self) -> tuple[_Question, _Entry] | None:
        with self._changed:
            while True:
                now = time.monotonic()
                self._entries = {key: it for key, it in self._entries.items() if now - it.asked_at < _FORGET_AFTER_S}
                if not self._entries:
                    self._is_running = False
                    return None
                question, entry = min(self._entries.items(), key=lambda item: item[1].due_at)
                if entry.due_at <= now:
                    return question, entry
                self._changed.wait(entry.due_at - now)


_offers: dict[str | None, _Offers] = {}
# What each run was given, by its outermost span.
_given: WeakKeyDictionary[Span, dict[_Question, str]] = WeakKeyDictionary()


def _reset_in_child() -> None:
    for each in _offers.values():
        each.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


def playbook(
    agent_id: str | None = None, *, version: int | None = None, project: str | os.PathLike[str] | None = None
) -> str:
    """The rules that the agent has learnt, for its system prompt. "" if there are none or the service is away.

    Call it inside `run()`, which names the agent and the conversation. The run records its version, and may be part of
    a trial. A fixed `version` is in no trial, and `project` adds the rules for that working folder.

    It never raises. The first call waits up to a second for the service, and later ones use a cache,
    until this process changes a playbook.
    """
    with Guard("getting the playbook"):
        scope = scope_now()
        folder = Path(project).resolve() if project else None
        repository = offers.repository_of(folder) if folder else None
        paths = (str(each) if each else None for each in (folder, repository))
        question = _Question(agent_id or current_agent(), version, *paths)
        root = scope.outermost.span if scope.outermost else scope.span
        given = {} if root is None else _given.setdefault(root, {})
        if question not in given:
            given.setdefault(question, _choose(question, scope))
        return given[question]
    return ""


def _choose(question: _Question, scope: Scope) -> str:
    if question.version is None and (replay := replay_now()):
        return replay.playbook()
    url = service_url()
    try:
        offer = (_offers.get(url) or _offers.setdefault(url, _Offers(url))).get(question)
    except Error as error:
        warn_once("playbook() has nothing to give. %s", error)
        return ""
    if offer is None:
        return ""
    active = recorder.active
    if active is None or scope.opted_out or scope.run_id is None:
        # An untested version goes only to runs that are measured.
        if offer.candidate and not scope.opted_out:
            warn_once("A playbook's trial needs instrument(), and playbook() inside run(). This call takes no part.")
        return offer.current.text
    chosen, attributes = offer.assign(scope.labels.conversation_id if scope.labels else None, scope.run_id)
    # A span of its own is sent at once, so a run that is killed still counts.
    of_agent = text_attributes({names.PLAYBOOK_AGENT_ID: question.agent_id})
    active.end(active.start(names.PLAYBOOK, {**attributes, **of_agent}, scope.parent))
    return chosen.text
