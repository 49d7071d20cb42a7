"""A run as the pages that show its text need it, and how those pages are rendered."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

from fastapi import Request

from otel_traj.document import Data, Trajectory
from otel_traj.store.records.listing import Brief, Briefs
from otel_traj_collector.http.replies import invalid
from otel_traj_collector.operations import Operations
from otel_traj_collector.web import texts
from otel_traj_collector.web.entries import Entry, entries_of, failure_text, typed_data
from otel_traj_collector.web.selection import run_path
from otel_traj_collector.web.texts import Piece

_GAPS = {
    "no_content": "The messages of a model call were not recorded. Content capture is probably off.",
    "no_input": "The prompt of a model call was not recorded.",
    "no_output": "The reply of a model call was not recorded.",
    "no_usage": "A model call reported no token counts, so the totals leave it out and the cost is unknown.",
    "no_tool_result": "The result of a tool call was not recorded.",
    "no_earlier_history": "The provider holds part of a prompt, such as earlier history, which was not recorded.",
    "no_subagent": "The file of a sub-agent was not found on import.",
    "no_root": "The span that ends the run has not arrived.",
    "no_final_reply": "The run broke off before a final reply.",
    "dropped_attributes": "The producer dropped attributes beyond its limit.",
    "altered_content": "Some content was cut before it arrived.",
    "unreadable_content": "Some content could not be parsed.",
    "uploaded_content": "Some content is stored elsewhere, and only a reference arrived.",
    "unknown_message": "A Letta message had a type that could not be read.",
    "unreadable_span": "The attributes of a span could not be read.",
}
_CUT_SHORT = ("running", "failed", "cancelled", "incomplete")


@dataclass(frozen=True)
class Ending:
    """What the first screen says of how a run ended. `entry` is where that stands in the conversation."""

    heading: str
    pieces: list[Piece]
    entry: Entry | None = None
    is_error: bool = False


@dataclass
class ShownRun:
    record: Trajectory
    brief: Brief

    @classmethod
    def load(cls, operations: Operations, trajectory_id: str) -> "ShownRun":
        # In this order, a revision between the two reads makes the page refresh once more, not once less.
        brief = Briefs(operations.database).get(operations.organization_id, trajectory_id)
        return cls(operations.get(brief.id), brief)

    @property
    def path(self) -> str:
        return run_path(self.record.id)

    @property
    def raw(self) -> dict[str, Any]:
        return self.record.data if isinstance(self.record.data, dict) else {}

    @cached_property
    def data(self) -> Data | None:
        return typed_data(self.record)

    @cached_property
    def entries(self) -> list[Entry]:
        return entries_of(self.data)

    @cached_property
    def errors(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_error and not entry.is_context]

    @cached_property
    def next_errors(self) -> dict[int, Entry]:
        """By the number of the error before each."""
        return {error.number: later for error, later in pairwise(self.errors)}

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(turn.model for turn in self.data.turns if turn.model)) if self.data else []

    @cached_property
    def call_count(self) -> int | None:
        has_content = any(entry.kind not in ("note", "failure") for entry in self.entries)
        return sum(entry.kind == "call" and not entry.is_context for entry in self.entries) if has_content else None

    def fact(self, name: str) -> Any:
        """A field of `metadata` as it was given, which in posted data may be of any type."""
        metadata = self.raw.get("metadata")
        return metadata.get(name) if isinstance(metadata, dict) else None

    def turn_total(self, name: str) -> int | None:
        counts = [count for turn in (self.data.turns if self.data else ()) if (count := getattr(turn, name))]
        return sum(counts) if counts else None

    @property
    def step_count(self) -> int | None:
        return self.brief.step_count or (len(self.data.turns) if self.data else None)

    @cached_property
    def ending(self) -> Ending:
        main = [entry for entry in self.entries if not entry.within and not entry.is_context]
        last = next((entry for entry in reversed(main) if entry.kind not in ("note", "rewrite")), None)
        is_running = self.brief.status == "running"
        if self.data and self.data.metadata.error:
            return Ending("Error", [Piece("output", failure_text(self.data.metadata.error))], is_error=True)
        if last and last.kind == "failure" and not is_running:
            return Ending("Error", last.pieces, last, is_error=True)
        is_cut_short = self.brief.status in _CUT_SHORT or self.brief.outcome == "partial_success"
        for entry in reversed(main):
            said = [piece for piece in entry.pieces if piece.kind != "reasoning" and piece.text.strip()]
            if entry.kind == "assistant" and said:
                is_final = not is_cut_short and all(e.kind != "call" for e in main if e.number > entry.number)
                return Ending("Final answer" if is_final else "Last reply", said, entry)
        if last and last.kind == "call":
            return Ending(f"Last call: {texts.glimpse(last.name, 60)}", last.pieces[:1], last)
        return Ending("No answer yet" if is_running else "No answer was recorded", [])

    @property
    def gaps(self) -> list[str]:
        codes = self.data.metadata.gaps if self.data else []
        has_usage = self.turn_total("input_tokens") or self.turn_total("output_tokens") or self.fact("total_tokens")
        wordings = (
            _GAPS if has_usage else _GAPS | {"no_usage": "No token counts were recorded, so the cost is unknown."}
        )
        return [wordings.get(code, texts.glimpse(code)) for code in codes[: 2 * len(_GAPS)]]

    def side_piece(self, name: str) -> Piece | None:
        """A text that stands outside the conversation, by its name in a link."""
        if name == "task":
            return Piece("prose", self.record.task) if self.record.task else None
        if name == "error":
            return self.ending.pieces[0] if self.ending.is_error else None
        if name == "data":
            value: Any = {k: v for k, v in self.raw.items() if not (self.data and k in Data.__struct_fields__)}
        else:
            value = self.raw.get(name) if name == "tools" else self.fact(name)
        return texts.of_value(value) if value else None


def whole_number(request: Request, name: str) -> int | None:
    if not (text := request.query_params.get(name)):
        return None
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise invalid(name, "expected a whole number, such as 12")
    return int(text)
