"""One export: trajectories in, JSON Lines out, and a count of what was left out."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct, field

from otel_traj import jsontext
from otel_traj.document import Data, Trajectory, read_data
from otel_traj.errors import InvalidInputError
from otel_traj.formats.exporters import art, otlp, training
from otel_traj.formats.exporters.grouping import Group, Spool, digest, fingerprint, group_of, split_of, spooling
from otel_traj.formats.exporters.registry import WRITERS, Options, Split
from otel_traj.formats.exporters.training import Example, examples, is_cut_off
from otel_traj.otlp import Span

Piece: TypeAlias = tuple[Split, bytes]

# How many runs to fetch at a time. Few, since a run can be megabytes.
PAGE_SIZE = 50

_NOTHING: Piece = ("train", b"")
_WITH_TOKENS = "runs with token ids and logprobs, which RL needs"
# These gaps lose no model call, and each call's fidelity says what it lacks. Any other gap may hide a whole call.
_GAPS_WITHIN_CALLS = frozenset(
    {
        *("no_content", "no_input", "no_output", "no_usage", "no_tool_result", "no_final_reply", "no_earlier_history"),
        *("dropped_attributes", "altered_content", "unreadable_content", "uploaded_content"),
    }
)


class Report(Struct):
    """`runs` were read, and each is either `exported` or counted in `left_out` under one reason."""

    runs: int = 0
    exported: int = 0
    lines: int = 0
    validation_lines: int = 0
    left_out: dict[str, int] = field(default_factory=dict)
    notes: dict[str, int] = field(default_factory=dict)

    def note(self, what: str, count: int = 1) -> None:
        """A count of 0 is shown too."""
        self.notes[what] = self.notes.get(what, 0) + count


class Exclusion(NamedTuple):
    """Why a run is left out. `option` is the field of Options that could let it in."""

    reason: str
    option: str | None = None

    def __str__(self) -> str:
        return f"{self.reason} (see --{self.option.replace('_', '-')})" if self.option else self.reason


class _ExcludedError(InvalidInputError):
    def __init__(self, reason: str, option: str) -> None:
        super().__init__(reason)
        self.option = option


def each_once(pages: Iterable[Trajectory]) -> Iterator[Trajectory]:
    """A late span can move a run's start, and so the run to a page that is yet to be read."""
    seen: set[str] = set()
    for trajectory in pages:
        if trajectory.id not in seen:
            seen.add(trajectory.id)
            yield trajectory


class Export:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.report = Report()
        # The report's `left_out`, by fields in place of sentences.
        self.exclusions: Counter[Exclusion] = Counter()
        self._seen: set[bytes] = set()
        if options.to == "art":
            self.report.note(_WITH_TOKENS, 0)

    def pieces(self, trajectories: Iterable[Trajectory]) -> Generator[Piece, None, None]:
        """The output, in pieces that end between JSON tokens. An empty piece says that work goes on."""
        for split, piece in self._pieces(trajectories):
            if piece.endswith(b"\n"):
                self.report.lines += 1
                self.report.validation_lines += split == "validation"
            yield _NOTHING if self.options.dry_run else (split, piece)

    def spans(self, trajectories: Iterable[Trajectory]) -> Iterator[list[Span]]:
        """What each line of the format `otlp` would hold, for a caller that sends it."""
        for trajectory in trajectories:
            for spans in self._take(trajectory, otlp.spans_of, None):
                self.report.lines += 1
                yield spans

    def runs(self, trajectories: Iterable[Trajectory]) -> Iterator[Trajectory]:
        """The runs to write, for a caller that makes tables of them. An id is their key, so it comes only once."""
        ids: set[str] = set()

        def with_new_id(trajectory: Trajectory) -> Trajectory:
            if trajectory.id in ids:
                raise InvalidInputError("an earlier run has its id")
            ids.add(trajectory.id)
            return trajectory

        for trajectory in trajectories:
            yield from self._take(trajectory, with_new_id, None)

    def _pieces(self, trajectories: Iterable[Trajectory]) -> Iterator[Piece]:
        with ExitStack() as resources:
            spool = resources.enter_context(spooling()) if self.options.to in ("art", "trl-dpo") else None
            for trajectory in trajectories:
                lines = self._take(trajectory, WRITERS.get(self.options.to), spool)
                split = split_of(trajectory, self.options)
                yield from ((split, _line(line)) for line in lines)
                yield _NOTHING
            if spool:
                write = self._art_group if self.options.to == "art" else self._pairs
                for group in spool.groups():
                    yield from ((group.split, piece) for piece in write(group, spool))

    def _take(
        self, trajectory: Trajectory, write: Callable[[Trajectory], Any] | None, spool: Spool | None
    ) -> list[Any]:
        self.report.runs += 1
        mark = fingerprint(trajectory) if self.options.drop_duplicates else None
        try:
            if mark in self._seen:
                raise InvalidInputError("it is a duplicate")
            lines = [write(trajectory)] if write else self._for_training(trajectory, spool)
        except InvalidInputError as error:
            self._leave_out(str(error), option=error.option if isinstance(error, _ExcludedError) else None)
            return []
        if mark:
            self._seen.add(mark)
        self.report.exported += bool(lines)
        return lines

    def _leave_out(self, reason: str, count: int = 1, option: str | None = None) -> None:
        if count:
            exclusion = Exclusion(reason, option)
            self.exclusions[exclusion] += count
            self.report.left_out[str(exclusion)] = self.exclusions[exclusion]

    def _for_training(self, trajectory: Trajectory, spool: Spool | None) -> list[object]:
        """The run's lines, or none if it waits in the spool for the rest of its group."""
        data, found = self._examples(trajectory)
        lines: list[object] = []
        if spool:
            self._keep(trajectory, data, found, spool)
        elif self.options.to == "chat":
            lines += map(training.chat_line, found)
            if count := sum(any(map(e.is_untrained_reply, range(len(e.messages)))) for e in found):
                self.report.note("lines with replies of weight 0 (ART ignores weights: see --per-reply)", count)
        elif self.options.to == "trl-sft":
            lines += training.completion_lines(found)
        else:
            label = self._reward(trajectory) >= self.options.threshold
            lines += [line | {"label": label} for line in training.completion_lines(found)]
            self.report.note(f"runs labelled true, at {self.options.threshold:g} or more", label)
            self.report.note("runs labelled false", not label)
        if count := sum(map(is_cut_off, data.turns)):
            self.report.note("failed or cut-off calls that are not trained on", count)
        if count := sum(turn.replayed is True for turn in data.turns):
            self.report.note("replayed calls of forks that are not trained on", count)
        if not data.tools and any(message.tool_calls for turn in data.turns for message in turn.messages):
            self.report.note("runs that call tools whose definitions were not recorded")
        return lines

    def _examples(self, trajectory: Trajectory) -> tuple[Data, list[Example]]:
        data = read_data(trajectory.data)
        if data is None:
            raise InvalidInputError("its data is free-form, not turns")
        if data.metadata.status == "running":
            raise InvalidInputError("it is still running")
        if not self.options.allow_inexact and any(turn.fidelity != "exact" for turn in data.turns):
            raise _ExcludedError("its fidelity is not exact", "allow_inexact")
        if not self.options.allow_inexact and (gaps := set(data.metadata.gaps) - _GAPS_WITHIN_CALLS):
            raise _ExcludedError(f"it may lack model calls: it has the gap {min(gaps)}", "allow_inexact")
        if found := examples(data, per_reply=self.options.per_reply):
            return data, found
        raise InvalidInputError("it has no whole reply to train on")

    def _reward(self, trajectory: Trajectory) -> float:
        reward: float | None = getattr(trajectory, self.options.reward_from)
        if reward is None:
            raise _ExcludedError(f"it has no {self.options.reward_from}", "reward_from")
        return reward

    def _keep(self, trajectory: Trajectory, data: Data, found: list[Example], spool: Spool) -> None:
        if data.metadata.fork_of:
            raise InvalidInputError("it is a fork, and so no try of its own to compare with its group")
        reward, split = self._reward(trajectory), split_of(trajectory, self.options)
        if not (group := group_of(trajectory, self.options)):
            if self.options.group_by_task:
                raise InvalidInputError("it has no group and no task")
            raise _ExcludedError("it has no group", "group_by_task")
        if self.options.to == "art":
            spool.add(group, split, reward, art.write_run(trajectory, data, found, reward))
            self.report.note(_WITH_TOKENS, art.has_tokens(found))
        else:
            lines = training.completion_lines(example for example in found if example.thread == found[0].thread)
            spool.add([group, digest(training.prompt_of(lines[0]))], split, reward, lines)

    def _art_group(self, group: Group, spool: Spool) -> Iterator[bytes]:
        for index, (_, number) in enumerate(group.members):
            yield (b"," if index else b'{"trajectories":[') + spool.body(number)
        yield b'],"metadata":' + jsontext.dumps(group.name) + b"}\n"
        self.report.exported += len(group.members)
        if group.members[0][0] == group.members[-1][0]:
            self.report.note("groups whose rewards are all equal, from which ART learns nothing")

    def _pairs(self, group: Group, spool: Spool) -> Iterator[bytes]:
        """The best run with the worst, the second with the second worst, and so on: each run serves once."""
        unpaired = len(group.members)
        for (high, better), (low, worse) in zip(group.members, reversed(group.members), strict=True):
            if high <= low:
                break
            unpaired -= 2
            line = training.preference_line(jsontext.loads(spool.body(better)), jsontext.loads(spool.body(worse)))
            if line:
                self.report.exported += 2
            else:
                self._leave_out("its partner gave the same replies to the same prompts", 2)
            yield _line(line) if line else b""
        self._leave_out("its group has no partner with the same prompt and another reward", unpaired)


def _line(value: object) -> bytes:
    return jsontext.dumps(value) + b"\n"
