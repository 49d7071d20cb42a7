"""Which runs a page is about. All of it is in the URL, so that any view can be shared or reloaded."""

from dataclasses import dataclass
from typing import Annotated, get_args
from urllib.parse import quote, urlencode

from fastapi import Depends, Request

from otel_traj.document import Status
from otel_traj.store.records.filters import Filters
from otel_traj_collector.access.middleware import ORGANIZATION, caller_of
from otel_traj_collector.http.inputs import Selection, from_fields

# The REST list's filters, as the pages name them.
LABELS = {
    "agent_id": "Agent",
    "status": "Status",
    "outcome": "Outcome",
    "tool": "Tool",
    "failed_tool": "Failed tool",
    "model": "Model",
    "tag": "Tag",
    "group": "Group",
    "conversation_id": "Conversation",
    "user_id": "User",
    "min_score": "Score from",
    "max_score": "Score up to",
    "since": "Since",
    "until": "Before",
}
# "success" is only a rule of thumb about the ending, so the pages word it as one.
OUTCOMES = {"success": "Completed", "partial_success": "Hit a limit", "failure": "Failed or cancelled"}
CHOICES = {
    "status": {status: status.capitalize() for status in get_args(Status)},
    "outcome": OUTCOMES | {"unknown": "Unknown"},
}


@dataclass(frozen=True)
class View:
    """`q` is the search, or empty. `given` has the filters that are set, as they were typed."""

    q: str
    given: dict[str, str]
    filters: Filters
    # The organisation that is signed in, if the service has keys.
    organization: str | None = None

    @property
    def fields(self) -> dict[str, str]:
        return {"q": self.q, **self.given} if self.q else self.given

    def link(self, path: str = "/", **changes: object) -> str:
        """`path` with this search and these filters. A change of None removes a field; any other sets it."""
        fields = {**self.fields, **changes}
        query = urlencode({name: value for name, value in fields.items() if value is not None and value != ""})
        return f"{path}?{query}" if query else path

    def action(self, path: str, **changes: object) -> str:
        """A link that is refused once another organisation is signed in."""
        return self.link(path, **changes, **{ORGANIZATION: self.organization})


def run_path(trajectory_id: str) -> str:
    return f"/trajectories/{quote(trajectory_id, safe='')}"


def view_of(request: Request) -> View:
    """Ignores empty fields, which every form sends, and fields that are no filters. Raises a Refusal of 422."""
    query = request.query_params
    given = {name: query[name] for name in LABELS if query.get(name)}
    caller = caller_of(request)
    filters = from_fields(given, Selection).filters(caller.organization_id)
    return View(query.get("q", "").strip(), given, filters, caller.organization_id if caller.has_key else None)


async def _view(request: Request) -> View:
    return view_of(request)


AskedView = Annotated[View, Depends(_view)]
