"""A Letta server's REST API. Pages are turned here, because letta-client's paging loses runs on Letta 0.16.8."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx

from otel_traj import jsontext, settings
from otel_traj.client.sender import proxy_for
from otel_traj.errors import Error, SetupError, UnavailableError, why_unreached
from otel_traj.letta.records import Json, is_finished
from otel_traj.providers import values

PAGE_SIZE = 100
# The limit counts stored rows, of which the list may hide many.
MESSAGE_PAGE_SIZE = 1000

_BUSY = (408, 429, 502, 503, 504)
_TIMEOUT_S = 60.0
_CONNECT_TIMEOUT_S = 10.0
_RETRY_PAUSES_S = (0.25, 1.0)


class BusyError(UnavailableError):
    """The server is there, and may give this answer later."""


class UnreadableError(Error):
    """The server is there, but does not give this answer."""

    def __init__(self, message: str, status_code: int | None = None) -> None:
        super().__init__(message)
        self.status_code = status_code


@dataclass
class Stored:
    """What the server keeps of a run."""

    run: Json
    steps: list[Json] = field(default_factory=list)
    messages: list[Json] = field(default_factory=list)

    @property
    def is_settled(self) -> bool:
        """A run is marked cancelled at once, while its last step goes on."""
        return is_finished(self.run) and all(step.get("status") != "pending" for step in self.steps[-1:])


@dataclass(repr=False)
class Server:
    # Without /v1. It and the headers may hold credentials, so show only `name`.
    base_url: httpx.URL
    headers: Mapping[str, str]
    transport: httpx.BaseTransport
    # On the monotonic clock. Until then, each request is tried once.
    deadline: float | None = None

    @classmethod
    def at(cls, base_url: str, api_key: str | None) -> "Server":
        try:
            url = httpx.URL(base_url.strip())
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise SetupError("--base-url is no HTTP URL. Give the Letta server's address, like http://127.0.0.1:8283.")
        key = settings.key((api_key or "").strip(), "LETTA_API_KEY or --api-key")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        if url.userinfo and not key:
            signed = next(httpx.BasicAuth(url.username, url.password).auth_flow(httpx.Request("GET", url)))
            headers["authorization"] = signed.headers["authorization"]
        # A client would write each request to the application's log.
        transport = httpx.HTTPTransport(proxy=proxy_for(url.scheme, url.host, url.port))
        return cls(url.copy_with(path=url.path.rstrip("/").removesuffix("/v1") or "/"), headers, transport)

    @property
    def name(self) -> str:
        url = self.base_url
        return f"{url.scheme}://{url.netloc.decode()}{url.path.rstrip('/')}"

    def runs(self, **filters: str | None) -> Iterator[Json]:
        """Newest first."""
        return self._pages("runs/", "before", PAGE_SIZE, "desc", filters)

    def run(self, run_id: str) -> Json:
        return self._object(f"runs/{quote(run_id, safe='')}")

    def steps(self, run_id: str) -> list[Json]:
        return list(self._pages(f"runs/{quote(run_id, safe='')}/steps", "after", PAGE_SIZE, "asc"))

    def messages(self, run_id: str) -> list[Json]:
        path = f"runs/{quote(run_id, safe='')}/messages"
        return list(self._pages(path, "after", MESSAGE_PAGE_SIZE, "asc"))

    def step_metrics(self, step_id: str) -> Json:
        """Empty where the server has none."""
        return self._optional(f"steps/{quote(step_id, safe='')}/metrics")

    def agent_name(self, agent_id: str) -> str | None:
        return values.text(self._optional(f"agents/{quote(agent_id, safe='')}").get("name"))

    def find_agent(self, id_or_name: str) -> str:
        if id_or_name.startswith("agent-") and len(id_or_name) == len("agent-") + 36:
            return id_or_name
        agents = self._pages("agents/", "after", PAGE_SIZE, "asc", {"name": id_or_name})
        ids = [str(agent.get("id")) for agent in agents if id_or_name in (agent.get("name"), agent.get("id"))]
        if len(ids) != 1:
            found = "several agents" if ids else "no agent"
            raise SetupError(f"{self.name} has {found} named {id_or_name!r}. Give --agent the agent's id.")
        return ids[0]

    def _optional(self, path: str) -> Json:
        try:
            return self._object(path)
        except UnreadableError:
            return {}

    def _object(self, path: str) -> Json:
        if not isinstance(found := self._get(path, {}), dict):
            raise UnreadableError(f"{self.name} did not answer /v1/{path} with an object.")
        return found

    def _pages(
        self, path: str, cursor: str, limit: int, order: str, filters: Mapping[str, str | None] | None = None
    ) -> Iterator[Json]:
        """Servers disagree on whether `before` or `after` leads onward. `cursor` is the one to try first.

        A short page need not be the last: a server may hide rows, or have a lower limit of its own.
        """
        params = {name: value for name, value in (filters or {}).items() if value is not None}
        params |= {"limit": str(limit), "order": order}
        cursors = [cursor, "after" if cursor == "before" else "before"]
        earlier: set[str] = set()
        page = self._page(path, params)
        while True:
            # The text and the tool call of one step share an id, but never lie on two pages.
            yield from [item for item in page if values.text(item.get("id")) not in earlier]
            ids = _ids(page)
            earlier.update(ids)
            for name in cursors if ids else ():
                following = self._page(path, params | {name: ids[-1]})
                if set(next_ids := _ids(following)) <= {ids[-1]}:
                    return
                # The page in the wrong direction may begin with new rows, but ends with one that was listed.
                if next_ids[-1] not in earlier:
                    break
            else:
                # A server that ignores cursors has still given all of a list that does not fill its default page.
                if len(page) < min(limit, PAGE_SIZE):
                    return
                raise UnreadableError(f"{self.name} repeats a page of /v1/{path}, so the rest cannot be read.")
            page = following
            if name != cursors[0]:
                cursors.reverse()

    def _page(self, path: str, params: dict[str, str]) -> list[Json]:
        if not isinstance(page := self._get(path, params), list):
            raise UnreadableError(f"{self.name} did not answer /v1/{path} with a list.")
        return list(values.objects(page))

    def _get(self, path: str, params: dict[str, str]) -> Any:
        for pause_s in _RETRY_PAUSES_S if self.deadline is None else ():
            try:
                return self.send("GET", path, params)
            except UnavailableError:
                time.sleep(pause_s)
        return self.send("GET", path, params)

    def send(self, method: str, path: str, params: dict[str, str] | None = None, body: object = None) -> Any:
        """One attempt. An error never quotes the answer, in which Letta may repeat secrets that it was sent."""
        asked = f"/v1/{path}" if method == "GET" else f"{method} /v1/{path}"
        left_s = _TIMEOUT_S if self.deadline is None else self.deadline - time.monotonic()
        if left_s <= 0:
            raise UnreadableError(f"{self.name} took too long to answer.")
        url = self.base_url.copy_with(path=f"{self.base_url.path.rstrip('/')}/v1/{path}")
        url = url.copy_merge_params(params or {})
        timeout = httpx.Timeout(left_s, connect=min(left_s, _CONNECT_TIMEOUT_S)).as_dict()
        request = httpx.Request(method, url, headers=self.headers, json=body, extensions={"timeout": timeout})
        try:
            response = self.transport.handle_request(request)
            try:
                answer = response.read()
            finally:
                response.close()
        except (httpx.ReadTimeout, httpx.DecodingError) as error:
            raise UnreadableError(f"{self.name} gave no answer to {asked} ({type(error).__name__}).") from error
        except (httpx.ReadError, httpx.RemoteProtocolError) as error:
            raise BusyError(f"{self.name} hung up on {asked}. See its log.") from error
        except httpx.RequestError as error:
            fix = "Check the address, and that the Letta server is running."
            raise UnavailableError(why_unreached(self.name, error, fix)) from error
        status = response.status_code
        if status in (401, 403):
            raise SetupError(f"{self.name} refused the key (HTTP {status}). Set LETTA_API_KEY or --api-key.")
        if status in _BUSY:
            raise BusyError(f"{self.name} is busy (HTTP {status}). Try again later.")
        if not response.is_success:
            raise UnreadableError(f"{self.name} answered {asked} with HTTP {status}.", status)
        try:
            return jsontext.loads(answer)
        except ValueError:
            raise UnreadableError(f"{self.name} did not answer {asked} with JSON.") from None


def _ids(page: list[Json]) -> list[str]:
    return [item_id for item in page if (item_id := values.text(item.get("id")))]
