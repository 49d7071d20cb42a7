"""The client for async code."""

import time
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Self, Unpack, cast

import httpx
from msgspec import UNSET, UnsetType

from otel_traj.client import requests
from otel_traj.client.endpoint import DEFAULT_TIMEOUT_S, Endpoint, ExportReader
from otel_traj.client.requests import ApiRequest, ExportOptions, Filters, Json, Records, SearchResults


class AsyncClient:
    """`Client` for async code: the same methods, awaited."""

    def __init__(
        self, url: str | None = None, *, api_key: str | None = None, timeout_s: float | None = DEFAULT_TIMEOUT_S
    ) -> None:
        self._endpoint = Endpoint(url, api_key, timeout_s)
        self._http = httpx.AsyncClient(**self._endpoint.http_options())

    @property
    def url(self) -> str:
        return self._endpoint.url

    async def create(self, agent_id: str, data: Mapping[str, Any]) -> Json:
        return cast(Json, await self._send(requests.create(agent_id, data)))

    async def list(
        self,
        *,
        limit: int = 50,
        after: str | None = None,
        include_data: bool | None = None,
        **filters: Unpack[Filters],
    ) -> Records:
        return cast(Records, await self._send(requests.page(limit, after, include_data, filters)))

    async def iterate(
        self,
        *,
        page_size: int = 100,
        after: str | None = None,
        include_data: bool | None = True,
        **filters: Unpack[Filters],
    ) -> AsyncIterator[Json]:
        call: ApiRequest | None = requests.page(page_size, after, include_data, filters)
        while call:
            page = await self._send(call)
            call = requests.next_page(call, page, page_size)
            for record in page:
                yield record

    async def get(self, trajectory_id: str) -> Json:
        return cast(Json, await self._send(requests.get(trajectory_id)))

    async def conversations(self, *, limit: int = 50, after: str | None = None, **filters: Unpack[Filters]) -> Records:
        return cast(Records, await self._send(requests.conversations(limit, after, filters)))

    async def conversation(self, conversation_id: str, *, limit: int = 1000, offset: int = 0) -> Json:
        return cast(Json, await self._send(requests.conversation(conversation_id, limit, offset)))

    async def update(
        self,
        trajectory_id: str,
        *,
        data: Mapping[str, Any] | UnsetType = UNSET,
        reward: float | UnsetType | None = UNSET,
        outcome_score: float | UnsetType | None = UNSET,
        tags: Sequence[str] | UnsetType = UNSET,
    ) -> Json:
        return cast(Json, await self._send(requests.update(trajectory_id, data, reward, outcome_score, tags)))

    async def delete(self, trajectory_id: str) -> None:
        await self._send(requests.delete(trajectory_id))

    async def prune(
        self,
        *,
        older_than: timedelta | None = None,
        keep: int | None = None,
        below_score: float | None = None,
        dry_run: bool = False,
        **filters: Unpack[Filters],
    ) -> Json:
        return await self._finish(requests.prune(older_than, keep, below_score, dry_run, filters))

    async def erase(
        self, *, ids: Sequence[str] | None = None, conversation_id: str | None = None, user_id: str | None = None
    ) -> Json:
        return await self._finish(requests.erase(ids, conversation_id, user_id))

    async def reward(self, trajectory_id: str, reward: float) -> Json:
        return cast(Json, await self._send(requests.reward(trajectory_id, reward)))

    async def feedback(
        self,
        name: str,
        value: float | None = None,
        comment: str | None = None,
        *,
        trajectory_id: str | None = None,
        response_id: str | None = None,
        conversation_id: str | None = None,
    ) -> Json:
        ids = {"trajectory_id": trajectory_id, "response_id": response_id, "conversation_id": conversation_id}
        return cast(Json, await self._send(requests.feedback(name, value, comment, **ids)))

    async def process(self, trajectory_id: str) -> Json:
        return cast(Json, await self._send(requests.process(trajectory_id)))

    async def rank(
        self, group: str | None = None, *, ids: Sequence[str] | None = None, agent_id: str | None = None
    ) -> Json:
        return cast(Json, await self._send(requests.rank(group, ids, agent_id)))

    async def search(
        self,
        query: str,
        *,
        limit: int = 10,
        include_data: bool | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResults:
        return requests.search_results(await self._send(requests.search(query, limit, include_data, filters)))

    async def similar(
        self,
        trajectory_id: str,
        *,
        limit: int = 10,
        include_data: bool | None = None,
        **filters: Unpack[Filters],
    ) -> SearchResults:
        return requests.search_results(await self._send(requests.similar(trajectory_id, limit, include_data, filters)))

    async def recall(
        self,
        query: str,
        *,
        limit: int = 3,
        max_tokens: int | None = None,
        for_user: str | None = None,
        all_users: bool = False,
        **filters: Unpack[Filters],
    ) -> Json:
        return cast(Json, await self._send(requests.recall(query, limit, max_tokens, for_user, all_users, filters)))

    async def stats(self, *, by: str | None = None, **filters: Unpack[Filters]) -> Json:
        return cast(Json, await self._send(requests.stats(by, filters)))

    async def wait(self, timeout_s: float = 60) -> bool:
        deadline = time.monotonic() + timeout_s
        while not (await self._send(requests.wait()))["stored"]:
            if time.monotonic() >= deadline:
                return False
        return True

    async def match_ids(self, prefix: str) -> Json:
        return cast(Json, await self._send(requests.match_ids(prefix)))

    async def failures(
        self,
        *,
        state_tools: str | None = None,
        sample: int | None = None,
        for_user: str | None = None,
        **filters: Unpack[Filters],
    ) -> Json:
        return cast(Json, await self._send(requests.failures(state_tools, sample, for_user, filters)))

    async def explain_failures(
        self, *, state_tools: str | None = None, sample: int | None = None, **filters: Unpack[Filters]
    ) -> Json:
        return cast(Json, await self._send(requests.explain_failures(state_tools, sample, filters)))

    async def playbooks(self) -> Records:
        return cast(Records, await self._send(requests.playbooks()))

    async def playbook(self, agent_id: str, *, project: str | None = None) -> Json:
        return cast(Json, await self._send(requests.playbook(agent_id, project)))

    async def playbook_text(
        self,
        agent_id: str,
        *,
        conversation_id: str | None = None,
        run_id: str | None = None,
        version: int | None = None,
        project: str | None = None,
        repository: str | None = None,
    ) -> Json:
        call = requests.playbook_text(
            agent_id=agent_id,
            conversation_id=conversation_id,
            run_id=run_id,
            version=version,
            project=project,
            repository=repository,
        )
        return cast(Json, await self._send(call))

    async def learn(
        self,
        agent_id: str,
        *,
        share: float | None = None,
        max_tokens: int | None = None,
        state_tools: str | None = None,
        replace: bool = False,
        dry_run: bool = False,
    ) -> Json:
        options = {"share": share, "max_tokens": max_tokens, "state_tools": state_tools}
        call = requests.change_playbook(agent_id, "learn", **options, replace=replace, dry_run=dry_run)
        return cast(Json, await self._send(call))

    async def edit_playbook(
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
        changes = {"add": add, "reword": reword, "remove": remove, "pin": pin, "unpin": unpin}
        call = requests.change_playbook(agent_id, "edit", **changes, project=project, share=share, promote=promote)
        return cast(Json, await self._send(call))

    async def promote_playbook(self, agent_id: str, version: int | None = None) -> Json:
        return cast(Json, await self._send(requests.change_playbook(agent_id, "promote", version=version)))

    async def stop_trial(self, agent_id: str) -> Json:
        return cast(Json, await self._send(requests.change_playbook(agent_id, "stop")))

    async def roll_back_playbook(self, agent_id: str, version: int | None = None) -> Json:
        return cast(Json, await self._send(requests.change_playbook(agent_id, "rollback", version=version)))

    async def import_(self, trajectories: Iterable[Mapping[str, Any]]) -> Json:
        return cast(Json, await self._send(requests.import_(trajectories)))

    async def export(
        self,
        to: str = "trajectory",
        *,
        on_report: Callable[[Json], object] | None = None,
        **options: Unpack[ExportOptions],
    ) -> AsyncIterator[Json]:
        call, reader = requests.export(to, options), ExportReader(on_report)
        with self._endpoint.reaching():
            async with self._http.stream(call.method, call.path, params=call.query) as response:
                if not response.is_success:
                    await response.aread()
                    self._endpoint.read(call, response)
                async for piece in response.aiter_bytes():
                    for line in reader.lines(piece):
                        yield line
        reader.finish()

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _finish(self, call: ApiRequest | None) -> Json:
        total: Json = {}
        while call:
            call = requests.rest_of(call, await self._send(call), total)
        return total

    async def _send(self, call: ApiRequest) -> Any:
        with self._endpoint.reaching():
            response = await self._http.send(self._endpoint.request(self._http, call))
        return self._endpoint.read(call, response)
