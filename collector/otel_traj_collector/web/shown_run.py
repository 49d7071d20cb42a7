"""A run as the pages that show its text need it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any
from urllib.parse import quote

from otel_traj import jsontext
from otel_traj.document import GAPS, Data, Trajectory
from otel_traj.document.endings import answer_text
from otel_traj.document.failures import RunResult, run_result
from otel_traj.document.record import raw_metadata
from otel_traj.document.transcript import Transcript
from otel_traj.search.summary import Section, summary_sections
from otel_traj.store.records.listing import Brief, Briefs
from otel_traj_collector.display import failure_text
from otel_traj_collector.operations import Operations
from otel_traj_collector.web import texts
from otel_traj_collector.web.entries import Entry, entries_of
from otel_traj_collector.web.selection import run_path
from otel_traj_collector.web.texts import Piece

_CUT_SHORT = ("running", "failed", "cancelled", "incomplete")


@dataclass(frozen=True)
class Ending:
    """What the first screen says of how a run ended. `entry` is where that stands in the conversation."""

    heading: str
    pieces: list[Piece]
    entry: Entry | None = None
    is_error: bool = False
    # The last reply of a run that went on to call a tool.
    said_before: str = ""


@dataclass
class ShownRun:
    record: Trajectory
    brief: Brief

    @classmethod
    def load(cls, operations: Operations, trajectory_id: str) -> "ShownRun":
        # In this order, a revision between the two reads makes the page refresh once more, not once less.
        brief = Briefs(operations.database).get(operations.organization_id, trajectory_id)
        return cls(operations.outline(brief.id), brief)

    @property
    def path(self) -> str:
        return run_path(self.record.id)

    @property
    def result(self) -> RunResult:
        return run_result(self.brief.score, self.brief.status)

    def file_path(self, sha256: str) -> str:
        return f"{self.path}/media/{quote(jsontext.plain_text(sha256[:64]), safe='')}"

    @property
    def raw(self) -> dict[str, Any]:
        return self.record.data if isinstance(self.record.data, dict) else {}

    @cached_property
    def transcript(self) -> Transcript | None:
        return Transcript.of(self.record.data)

    @property
    def data(self) -> Data | None:
        return self.transcript.data if self.transcript else None

    @cached_property
    def entries(self) -> list[Entry]:
        return entries_of(self.transcript) if self.transcript else []

    @property
    def summary(self) -> list[Section]:
        return summary_sections(self.record)

    @cached_property
    def errors(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_error and not entry.is_context]

    @cached_property
    def next_errors(self) -> dict[int, Entry]:
        """For each error's number, the error that follows it."""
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
        return raw_metadata(self.record).get(name)

    def turn_total(self, name: str) -> int | None:
        turns = self.data.turns if self.data else ()
        counts = [count for turn in turns if not turn.replayed and (count := getattr(turn, name))]
        return sum(counts) if counts else None

    @property
    def fork_of(self) -> str | None:
        return (self.data and self.data.metadata.fork_of) or None

    @property
    def replayed_count(self) -> int:
        return sum(turn.replayed is True for turn in self.data.turns) if self.data else 0

    @property
    def step_count(self) -> int | None:
        return self.brief.step_count or (len(self.data.turns) if self.data else None)

    @property
    def _resumed(self) -> list[Piece]:
        """The whole of a last reply that stands in several entries."""
        replies = self.transcript.resumed_pieces if self.transcript else []
        return [Piece("prose", "".join(reply.text for reply in replies))] if replies else []

    @cached_property
    def ending(self) -> Ending:
        own = [entry for entry in self.entries if not entry.is_context]
        main = [entry for entry in own if not entry.within] or own
        is_running = self.brief.status == "running"
        failure = self.transcript.failure if self.transcript else None
        # A run that is still going may yet retry a failed model call.
        if failure and (not is_running or self.fact("error")):
            return Ending("Error", [Piece("output", failure_text(failure))], is_error=True)
        is_cut_short = self.brief.status in _CUT_SHORT or self.brief.outcome == "partial_success"
        final = self.transcript.final_use if self.transcript else None
        if final and answer_text(final.arguments) and (call := next((e for e in main if e.use is final), None)):
            return Ending("Last reply" if is_cut_short else "Final answer", call.pieces[:1], call)
        reply = next((entry for entry in reversed(main) if entry.kind == "assistant" and _said(entry)), None)
        call = next((entry for entry in reversed(main) if entry.kind == "call"), None)
        if call and not (reply and reply.number > call.number):
            heading = f"{'Last call' if is_running else 'Ended in a tool call'}: {texts.glimpse(call.name, 60)}"
            return Ending(heading, call.pieces[:1], call, said_before=_said(reply)[0].text if reply else "")
        if reply:
            return Ending("Last reply" if is_cut_short else "Final answer", self._resumed or _said(reply), reply)
        return Ending("No answer yet" if is_running else "No answer was recorded", [])

    @property
    def gaps(self) -> list[str]:
        codes = self.data.metadata.gaps if self.data else []
        has_usage = self.turn_total("input_tokens") or self.turn_total("output_tokens") or self.fact("total_tokens")
        wordings = GAPS if has_usage else GAPS | {"no_usage": "No token counts were recorded, so the cost is unknown."}
        return [wordings.get(code, texts.glimpse(code)) for code in codes[: 2 * len(GAPS)]]

    def side_piece(self, name: str) -> Piece | None:
        """A text that stands outside the conversation, by its name in a link."""
        if name == "ending":
            return next(iter(self.ending.pieces), None)
        if name == "task":
            return Piece("typed", self.record.task) if self.record.task else None
        if name == "data":
            value: Any = {k: v for k, v in self.raw.items() if not (self.data and k in Data.__struct_fields__)}
        else:
            value = self.raw.get(name) if name == "tools" else self.fact(name)
        return texts.of_value(value) if value else None


def _said(entry: Entry) -> list[Piece]:
    return [piece for piece in entry.pieces if piece.kind != "reasoning" and piece.text.strip()]
