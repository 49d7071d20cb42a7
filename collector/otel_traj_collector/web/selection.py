"""Which runs a page is about. All of it is in the URL, so that any view can be shared or reloaded."""

import math
import re
from dataclasses import dataclass, field
from typing import Annotated, get_args
from urllib.parse import quote, urlencode

from fastapi import Depends, Request

from otel_traj.document import Status
from otel_traj.store.records.filters import Filters
from otel_traj.store.records.listing import Listing
from otel_traj_collector.access.middleware import ORGANIZATION, caller_of
from otel_traj_collector.backend import AppBackend
from otel_traj_collector.http.inputs import Selection, from_fields, whole_number

PAGE_SIZE = 50

# The REST list's filters, as the pages name them.
LABELS = {
    "agent_id": "Agent",
    "result": "Result",
    "status": "Status",
    "outcome": "Ending",
    "tool": "Tool",
    "failed_tool": "Failed tool",
    "model": "Model",
    "tag": "Tag",
    "group": "Group",
    "conversation_id": "Conversation",
    "user_id": "User",
    "attribute": "Attribute",
    "system_prompt": "System prompt",
    "min_score": "Score from",
    "max_score": "Score up to",
    "since": "Since",
    "until": "Before",
}
# "success" is only a rule of thumb about the ending, so the pages word it as one.
OUTCOMES = {"success": "Completed", "partial_success": "Hit a limit", "failure": "Error or cancelled"}
RESULTS = {"failed": "Failed", "passed": "Passed or completed", "undecided": "Undecided"}
CHOICES = {
    "result": RESULTS,
    "status": {status: status.capitalize() for status in get_args(Status)},
    "outcome": OUTCOMES | {"unknown": "Unknown"},
}

# Where in the list a reader is: past the run `after`, or at a `rank` among a search's matches, counted from 0.
POSITION = ("after", "after_time", "rank")

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", re.IGNORECASE)
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class View:
    """`q` is the search, or empty. `given` has the filters that are set, as they were typed.

    Of these, `attribute` is a list.
    """

    q: str
    given: dict[str, str | list[str]]
    filters: Filters
    # The organisation that is signed in, if the service has keys.
    organization: str | None = None
    position: dict[str, str] = field(default_factory=dict)

    @property
    def fields(self) -> dict[str, str | list[str]]:
        return {"q": self.q, **self.given} if self.q else self.given

    def link(self, path: str = "/", **changes: object) -> str:
        """`path` with this search and these filters. A change of None removes a field; any other sets it.

        A run's pages also keep the position in the list, for the way back.
        """
        fields = {**self.fields, **(self.position if path.startswith("/trajectories/") else {}), **changes}
        query = urlencode({name: value for name, value in fields.items() if value not in (None, "")}, doseq=True)
        return f"{path}?{query}" if query else path

    @property
    def rank(self) -> int:
        return int(self.position.get("rank", 0))

    @property
    def back(self) -> str:
        """The page of the list that the reader came from."""
        if self.q:
            return self.link(rank=self.rank // PAGE_SIZE * PAGE_SIZE or None)
        return self.link("/", **self.position)

    def action(self, path: str, **changes: object) -> str:
        """A link that is refused once another organisation is signed in."""
        return self.link(path, **changes, **{ORGANIZATION: self.organization})


def run_path(trajectory_id: str) -> str:
    return f"/trajectories/{quote(trajectory_id, safe='')}"


def typed_number(text: str) -> float | None:
    """With a decimal point or comma. None for anything else, and for 1,000, which could be one or a thousand.

    Forms take numbers as text, since a browser's number field drops a comma and sends 0,5 as 5.
    """
    text = text.strip()
    if not _NUMBER.fullmatch(text) or _MAY_BE_THOUSANDS.fullmatch(text):
        return None
    number = float(text.replace(",", "."))
    return number if math.isfinite(number) else None


def view_of(request: Request, backend: AppBackend) -> View:
    """Ignores empty fields, which every form sends, and fields that are no filters. Raises a Refusal of 422."""
    query, caller = request.query_params, caller_of(request)

    def filters(given: dict[str, str | list[str]]) -> Filters:
        return from_fields(given, Selection).filters(caller.organization_id)

    def meant(name: str, text: str) -> str:
        """Spaces around a value are a slip, unless a run has that very value."""
        if name.endswith("_score") and (number := typed_number(text)) is not None:
            return str(number).removesuffix(".0")
        bare = "=".join(part.strip() for part in text.split("=", 1)) if name == "attribute" else text.strip()
        if text == bare or not bare or name in (*CHOICES, "since", "until", "min_score", "max_score", "system_prompt"):
            return bare
        return text if Listing(backend.database).count(filters({name: text}), up_to=1) else bare

    attributes = [value for text in query.getlist("attribute") if (value := meant("attribute", text))]
    asked = {name: attributes if name == "attribute" else meant(name, query.get(name, "")) for name in LABELS}
    given = {name: value for name, value in asked.items() if value}
    whole_number(request, "rank")
    position = {name: query[name] for name in POSITION if query.get(name)}
    organization = caller.organization_id if caller.has_key else None
    return View(query.get("q", "").strip(), given, filters(given), organization, position)


AskedView = Annotated[View, Depends(view_of)]
