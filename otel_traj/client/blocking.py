"""The client for ordinary code."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, Unpack, cast

import httpx
from msgspec import UNSET, UnsetType

from otel_traj.client import requests
from otel_traj.client.endpoint import DEFAULT_TIMEOUT_S, Endpoint, ExportReader
from otel_traj.client.requests import ApiRequest, ExportOptions, Filters, Json, Records, SearchResults


class Client:
    """The service's REST routes. Records are the JSON that the routes give, as plain dicts.

    `url` defaults to OTEL_TRAJ_URL, else http://127.0.0.1:6318, and `api_key` to OTEL_TRAJ_API_KEY.
    Failures are subclasses of `otel_traj.Error`. Threads may share one client.
    """

    def __init__(
        self, url: str | None = None, *, api_key: str | None = None, timeout_s: float | None = DEFAULT_TIMEOUT_S
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout_s)
        self._http = httpx.Client(**self._endpoint.http_options())

    @property
    def url(self) -> str:
        return self._endpoint.url

    def create(self, agent_id: str, data: Mapping[str, Any]) -> Json:
        """Store `data`, which may be any JSON object, as a new trajectory."""
        return cast(Json, self._send(requests.create(agent_id, data)))

    def list(
        self,
        *,
        limit: int = 50,
        after: str | None = None,
        include_data: bool | None = None,
        **filters: Unpack[Filters],
    ) -> Records:
        """One page of at most 1,000 records, newest first. `after` is the last id of the page before.

        `data` lacks long history, files and prompt token ids unless `include_data` is True. The same goes for a search.
        """
        return cast(Records, self._send(requests.page(limit, after, include_data, filters)))

    def iterate(
        self,
        *,
        page_size: int = 100,
        after: str | None = None,
        include_data: bool | None = True,
        **filters: Unpack[Filters],
    ) -> Iterator[Json]:
        """Every matching record, newest first, fetched a page at a time."""
        call: ApiRequest | None = requests.page(page_size, after, include_data, filters)
        while call:
            page = self._send(call)
            call = requests.next_page(call, page, page_size)
            yield from page

    def get(self, trajectory_id: str) -> Json:
        """One record. An id that a merge superseded gives the record that replaced it."""
        return cast(Json, self._send(requests.get(trajectory_id)))

    def conversations(self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]) -> Records:
        """The totals of conversations that have a matching run, most recent first. `after` is a `last_run_id`."""
        return cast(Records, self._send(requests.conversations(limit, after, filters)))

    def conversation(self, conversation_id: str, *, limit: int = 1000, offset: int = 0) -> Json:
        """Its totals, and up to `limit` of its `runs`, oldest first and without the history that each repeats."""
        return cast(Json, self._send(requests.conversation(conversation_id, limit, offset)))

    def update(
        self,
        trajectory_id: str,
        *,
        data: Mapping[str, Any] | UnsetType = UNSET,
        reward: float | UnsetType | None = UNSET,
        outcome_score: float | UnsetType | None = UNSET,
        tags: Sequence[str] | UnsetType = UNSET,
    ) -> Json:
        """Replace the fields that are given. None clears a reward or a directly set score."""
        return cast(Json, self._send(requests.update(trajectory_id, data, reward, outcome_score, tags)))

    def delete(self, trajectory_id: str) -> None:
        """Delete for good: late or repeated spans don't bring it back."""
        self._send(requests.delete(trajectory_id))

    def prune(
        self,
        *,
        older_than: timedelta | None = None,
        keep: int | None = None,
        below_score: float | None = None,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> Json:
        """Of the runs that match the filters, delete for good those that break any rule. `pruned` is how many."""
        return self._finish(requests.prune(older_than, keep, below_score, dry_run, filters))

    def erase(
        self, *, ids: Sequence[str] | None = None, conversation_id: str | None = None, user_id: str | None = None
    ) -> Json:
        """Delete for good these runs, or all of a conversation or a user, also those not assembled yet."""
        return self._finish(requests.erase(ids, conversation_id, user_id))

    def reward(self, trajectory_id: str, reward: float) -> Json:
        """Set the reward. Returns the record, or only its `id` and `reward` if its spans have yet to arrive."""
        return cast(Json, self._send(requests.reward(trajectory_id, reward)))

    def feedback(
        self,
        name: str,
        value: float | None = None,
        comment: str | None = None,
        *,
        trajectory_id: str | None = None,
        response_id: str | None = None,
        conversation_id: str | None = None,
    ) -> Json:
        """Add feedback to the run that one of the ids names. `attached` is false while it waits for that run."""
        ids = {"trajectory_id": trajectory_id, "response_id": response_id, "conversation_id": conversation_id}
        return cast(Json, self._send(requests.feedback(name, value, comment, **ids)))

    def process(self, trajectory_id: str) -> Json:
        """Make the summary, score and embedding now, and return the record."""
        return cast(Json, self._send(requests.process(trajectory_id)))

    def rank(self, group: str | None = None, *, ids: Sequence[str] | None = None, agent_id: str | None = None) -> Json:
        """Have the judge compare the runs of `group`, or those with these `ids`. `results` has the best first."""
        return cast(Json, self._send(requests.rank(group, ids, agent_id)))

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        include_data: bool | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResults:
        """The trajectories nearest to `query`, best first."""
        return requests.search_results(self._send(requests.search(query, limit, include_data, filters)))

    def similar(
        self,
        trajectory_id: str,
        *,
        limit: int = 10,
        include_data: bool | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResults:
        """The other trajectories nearest to this one, best first."""
        return requests.search_results(self._send(requests.similar(trajectory_id, limit, include_data, filters)))

    def recall(
        self,
        query: str,
        *,
        limit: int = 3,
        max_tokens: int | None = None,
        for_user: str | None = None,
        all_users: bool = False,
        **filters: Unpack[Filters],
    ) -> Json:
        """Up to three runs on tasks like `query`, as `text` for a model to read, and their `ids`.

        A run that has a user is quoted only if that is `for_user` (by default `user_id`), or with `all_users`.
        """
        return cast(Json, self._send(requests.recall(query, limit, max_tokens, for_user, all_users, filters)))

    def stats(self, *, by: str | None = None, **filters: Unpack[Filters]) -> Json:
        """The `count` of matching trajectories, and their aggregates.

        `by` adds `slices`. It is "tag", "group", "system_prompt", "agent", "model", "user" or "attribute:NAME".
        """
        return cast(Json, self._send(requests.stats(by, filters)))

    def wait(self, timeout_s: float = 60) -> bool:
        """Wait until the spans that have arrived, as after `flush()`, are stored as runs. False on a time-out."""
        deadline = time.monotonic() + timeout_s
        while not (self._send(requests.wait()))["stored"]:
            if time.monotonic() >= deadline:
                return False
        return True

    def match_ids(self, prefix: str) -> Json:
        """As `matches`, up to ten runs whose id begins with `prefix`, which may lack "trajectory-"."""
        return cast(Json, self._send(requests.match_ids(prefix)))

    def failures(
        self,
        *,
        state_tools: str | None = None,
        sample: int | None = None,
        for_user: str | None = None,
        **filters: Unpack[Filters],
    ) -> Json:
        """How many runs `failed`, their `modes` with the step that decided each run, and the table of `tasks`."""
        return cast(Json, self._send(requests.failures(state_tools, sample, for_user, filters)))

    def explain_failures(
        self, *, state_tools: str | None = None, sample: int | None = None, **filters: Unpack[Filters]
    ) -> Json:
        """Queue the unexplained failures for the judge. `failures` has its causes once it has answered."""
        return cast(Json, self._send(requests.explain_failures(state_tools, sample, filters)))

    def playbooks(self) -> Records:
        """The agents that have a playbook, with the numbers of the `current` version and the one `on_trial`."""
        return cast(Records, self._send(requests.playbooks()))

    def playbook(self, agent_id: str, *, project: str | None = None) -> Json:
        """Its `versions`, oldest first, each with its `text`, `rules` and `trial`."""
        return cast(Json, self._send(requests.playbook(agent_id, project)))

    def playbook_text(
        self,
        agent_id: str,
        *,
        conversation_id: str | None = None,
        run_id: str | None = None,
        version: int | None = None,
        project: str | None = None,
        repository: str | None = None,
    ) -> Json:
        """The `text` for one run, and the span `attributes` that record it. With neither id, it is in no trial."""
        call = requests.playbook_text(
            agent_id=agent_id,
            conversation_id=conversation_id,
            run_id=run_id,
            version=version,
            project=project,
            repository=repository,
        )
        return cast(Json, self._send(call))

    def learn(
        self,
        agent_id: str,
        *,
        share: float | None = None,
        max_tokens: int | None = None,
        state_tools: str | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> Json:
        """Make the next `version` of the agent's playbook, and give it to a `share` of runs. `notice` says what it did.

        While a trial is under way it does nothing, unless it is to `replace` that trial.
        """
        options = {"share": share, "max_tokens": max_tokens, "state_tools": state_tools}
        call = requests.change_playbook(agent_id, "learn", **options, replace=replace, dry_run=dry_run)
        return cast(Json, self._send(call))

    def edit_playbook(
        self,
        agent_id: str,
        *,
        add: Sequence[str] | None = None,
        reword: Mapping[str, str] | None = None,
        remove: Sequence[str] | None = None,
        pin: Sequence[str] | None = None,
        unpin: Sequence[str] | None = None,
        project: str | None = None,
        share: float | None = None,
        promote: bool | None = None,
    ) -> Json:
        """Add texts, and change rules by id. Unless `promote` says, removals apply at once and the rest is tried."""
        changes = {"add": add, "reword": reword, "remove": remove, "pin": pin, "unpin": unpin}
        call = requests.change_playbook(agent_id, "edit", **changes, project=project, share=share, promote=promote)
        return cast(Json, self._send(call))

    def promote_playbook(self, agent_id: str, version: int | None = None) -> Json:
        """Give a version to every run: by default the one on trial."""
        return cast(Json, self._send(requests.change_playbook(agent_id, "promote", version=version)))

    def stop_trial(self, agent_id: str) -> Json:
        """End the playbook's trial with no verdict. The current version stays."""
        return cast(Json, self._send(requests.change_playbook(agent_id, "stop")))

    def roll_back_playbook(self, agent_id: str, version: int | None = None) -> Json:
        """Withdraw the current version for another: by default the one that it replaced. 0 is no playbook."""
        return cast(Json, self._send(requests.change_playbook(agent_id, "rollback", version=version)))

    def import_(self, trajectories: Iterable[Mapping[str, Any]]) -> Json:
        """Add up to 1,000 records as `export` gives them. Returns `added`, `known`, `deleted` and `refused`."""
        return cast(Json, self._send(requests.import_(trajectories)))

    def export(
        self,
        to: str = "trajectory",
        *,
        on_report: Callable[[Json], object] | None = None,
        **options: Unpack[ExportOptions],
    ) -> Iterator[Json]:
        """The lines of a format, parsed. `on_report` gets the closing count. Raises if the stream is cut off."""
        call, reader = requests.export(to, options), ExportReader(on_report)
        with self._endpoint.reaching(), self._http.stream(call.method, call.path, params=call.query) as response:
            if not response.is_success:
                response.read()
                self._endpoint.read(call, response)
            for piece in response.iter_bytes():
                yield from reader.lines(piece)
        reader.finish()

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _finish(self, call: ApiRequest | None) -> Json:
        total: Json = {}
        while call:
            call = requests.rest_of(call, self._send(call), total)
        return total

    def _send(self, call: ApiRequest) -> Any:
        with self._endpoint.reaching():
            response = self._http.send(self._endpoint.request(self._http, call))
        return self._endpoint.read(call, response)
