"""ATIF files, with their sub-agents and continuations, as trajectories. A run may be spread over several files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice, pairwise
from pathlib import Path
from typing import Any

from msgspec import to_builtins
from msgspec.structs import replace

from otel_traj.dialects.genai_messages import read_tool_definitions
from otel_traj.document import Metadata, ToolDefinition, Trajectory, Turn
from otel_traj.document.media import as_hashed
from otel_traj.document.outcome import judge_outcome
from otel_traj.document.record import standard_data
from otel_traj.document.transcript import Transcript
from otel_traj.errors import InvalidInputError
from otel_traj.formats.atif_fields import Object, an_object, extra, objects, ours, typed
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import ATIF_EVALUATION, json_values
from otel_traj.formats.files.sources import Fault, FileSet, Record, Source, record_at
from otel_traj.formats.importers.atif_threads import Thread
from otel_traj.formats.importers.building import content_id, first_request, from_turns

_VERSION = re.compile(r"(?:ATIF[-_ ]?)?v?1(\.\d+)*", re.IGNORECASE)

_NAMES_ATIF = re.compile(r'"schema_version"\s*:\s*"ATIF', re.IGNORECASE)
_OPENS_STEPS = re.compile(r'"steps"\s*:\s*\[\s*\{')
# Terminus puts the task behind pages of instructions, in one message.
_TERMINUS_TASK = re.compile(r"\A(?>.*?\n\nTask Description:\n)(.+)\n\nCurrent terminal state:", re.DOTALL)
_ID_KEYS = ("trajectory_id", "session_id")


@dataclass(eq=False)
class Document:
    value: Object
    # The file that its references are relative to.
    path: Path | None = None


# The document in another file that a reference names, if it can be found.
Finder = Callable[[Document, Object], Document | None]


def detect(source: Source) -> bool:
    """A document may be longer than the head, or broken, so the text counts too."""
    text = source.head_text
    if any(_is_atif(sample) for sample in source.samples):
        return True
    return bool(_NAMES_ATIF.search(text) or (_OPENS_STEPS.search(text) and re.search(r'"source"\s*:\s*"agent"', text)))


def read(source: Source) -> Iterator[Record | Fault]:
    links = _links(source.file_set)
    path = source.path and source.path.resolve()
    if path in links.referred_to:
        return
    for line, value in json_values(source.text(exact=True)):
        yield record_at(f"{source.place}:{line}", value, lambda root: links.read(Document(root, path)))


def _continuation_reference(document: Object) -> Object | None:
    """In the form of a sub-agent's. Harbor numbers the session of each continuation after the first one's."""
    if not (path := document.get("continued_trajectory_ref")):
        return None
    session = re.fullmatch(r"(.*?)(?:-cont-(\d{1,9}))?", str(document.get("session_id")), re.DOTALL)
    return {"trajectory_path": path, "session_id": session and f"{session[1]}-cont-{int(session[2] or 0) + 1}"}


def _read_document(document: Document, find: Finder) -> Trajectory:
    root, own = document.value, ours(document.value)
    run = _RunReader(find)
    main = run.read(document, "main", None)
    metadata = typed(own.get("metadata", {}), Metadata, "extra.otel_traj.metadata")
    session_id = spellings.label(root.get("session_id"), "session_id")
    verdict = run.evaluation
    if not own:
        metadata.conversation_id = session_id
        metadata.group = spellings.label(verdict.get("task_id"), "task_id")
        metadata.input_tokens, metadata.output_tokens = run.stated_tokens
        metadata.metrics = {"cost_usd": round(sum(run.costs), 10)} if run.costs else {}
    metadata.gaps = [*metadata.gaps, *run.gaps]
    if "no_final_reply" in run.gaps:
        metadata.status = "incomplete"
    metadata.start_time = spellings.time(metadata.start_time, "start_time")
    metadata.end_time = spellings.time(metadata.end_time, "end_time")
    # Several runs may share a session, so its id alone would make them one.
    run_id = own.get("run_id") or root.get("trajectory_id") or content_id(_outline(session_id, main))
    task = own.get("task") or first_request([message for turn in main.turns for message in turn.messages])
    if not own and task and (described := _TERMINUS_TASK.search(task)):
        task = described[1]
    turns = run.ordered_turns()
    reasons = [turn.stop_reason for turn in turns]
    trajectory = from_turns(
        turns,
        run_id=spellings.label(run_id, "trajectory_id"),
        agent_id=spellings.label(_agent(root).get("name"), "the agent's name"),
        tools=run.tools(own),
        metadata=metadata,
        task=spellings.label(task, "task"),
        reward=spellings.number(verdict.get("reward"), "reward"),
        tags=typed(own.get("tags", []), list[str], "tags"),
    )
    trajectory.updated_at = spellings.time(own.get("updated_at"), "updated_at") or trajectory.updated_at
    return _with_stop_reasons(trajectory, reasons, metadata.stop_reason) if own else trajectory


def _with_stop_reasons(trajectory: Trajectory, of_turns: list[str | None], of_run: str | None) -> Trajectory:
    """Our own exports hold every stop reason that was known, so one that they lack is not inferred."""
    data = standard_data(trajectory)
    for turn, reason in zip(data.turns, of_turns, strict=True):
        turn.stop_reason = reason
    data.metadata.stop_reason = of_run
    data.outcome = judge_outcome(data.metadata, Transcript(data))
    return replace(trajectory, data=to_builtins(data))


def _outline(session_id: str | None, main: Thread) -> object:
    """What tells a run from others, whether or not the files that it refers to are at hand."""
    said = [(m.role, list(map(as_hashed, m.content)), m.tool_calls, m.timestamp) for m in main.first_segment or []]
    return session_id, said


def _agent(document: Object) -> Object:
    agent = document.get("agent")
    return {"name": agent} if isinstance(agent, str) else an_object(agent, "agent")


class _RunReader:
    def __init__(self, find: Finder) -> None:
        self._find = find
        self.gaps: set[str] = set()
        self.costs: list[float] = []
        self.evaluation: Object = {}
        # The file's own totals count only where no step has any: they may include other files' tokens.
        self.stated_tokens: tuple[int | None, int | None] = (None, None)
        # Each turn with its place in the run, if we wrote it, and the tools that it was offered.
        self._turns: list[tuple[Turn, int | None, list[ToolDefinition]]] = []
        self._seen: dict[int, Document] = {}
        self._thread_numbers, self._message_numbers = count(1), count(1)
        self._names: set[str] = set()

    def read(self, document: Document, name: str, parent_call_id: str | None) -> Thread:
        thread = Thread(name, parent_call_id, self._message_id)
        following: Document | None = document
        while following:
            document = following
            self._read_segment(document, thread)
            reference = _continuation_reference(document.value)
            following = self._find(document, reference) if reference else None
            if following and self._is_new(following):
                thread.rewrite()
            elif reference:
                following = None
                self.gaps.add("no_final_reply" if name == "main" else "no_subagent")
        thread.close()
        return thread

    def _read_segment(self, document: Document, thread: Thread) -> None:
        value = document.value
        self._is_new(document)
        if not _VERSION.fullmatch(version := str(value.get("schema_version", "1")).strip()):
            raise InvalidInputError(f"schema_version is {version!r:.60}. Only ATIF 1.x can be read.")
        if not (steps := objects(value.get("steps"), "steps")):
            raise InvalidInputError("an ATIF trajectory needs steps, and this one has none.")
        agent = _agent(value)
        tools = read_tool_definitions(agent.get("tool_definitions")) or []
        embedded = objects(value.get("subagent_trajectories"), "subagent_trajectories")
        for number, step in enumerate(steps, 1):
            try:
                turn, references = thread.add(step, agent)
                if turn:
                    self._note(turn, step, tools)
                for reference, call_id in references:
                    self._read_subagent(
                        _among(embedded, reference, document) or self._find(document, reference), call_id
                    )
            except InvalidInputError as error:
                raise InvalidInputError(f"step {number}: {error}") from None
        for subagent in embedded:
            self._read_subagent(Document(subagent, document.path), None)
        thread.end_segment()
        if thread.name == "main":
            totals = an_object(value.get("final_metrics"), "final_metrics")
            self.stated_tokens = (
                spellings.count(totals.get("total_prompt_tokens"), "total_prompt_tokens"),
                spellings.count(totals.get("total_completion_tokens"), "total_completion_tokens"),
            )
            for more in (extra(totals), extra(value)):
                self.evaluation |= an_object(more.get(ATIF_EVALUATION), ATIF_EVALUATION) | more

    def _read_subagent(self, document: Document | None, call_id: str | None) -> None:
        if document is None:
            self.gaps.add("no_subagent")
        elif self._is_new(document):
            name = f"sub-{next(self._thread_numbers)}"
            try:
                self.read(document, name, call_id)
            except InvalidInputError as error:
                raise InvalidInputError(f"in a sub-agent, {error}") from None

    def _is_new(self, document: Document) -> bool:
        """A document counts once, however often it is referred to."""
        is_new = id(document.value) not in self._seen
        self._seen[id(document.value)] = document
        return is_new

    def _note(self, turn: Turn, step: Object, tools: list[ToolDefinition]) -> None:
        self._turns.append((turn, spellings.count(ours(step).get("turn_number"), "turn_number"), tools))
        turn.start_time = spellings.time(turn.start_time, "start_time")
        turn.end_time = spellings.time(turn.end_time, "end_time")
        if (cost := spellings.number((step.get("metrics") or {}).get("cost_usd"), "cost_usd")) is not None:
            self.costs.append(cost)

    def _message_id(self, wanted: str | None) -> str:
        while wanted is None or wanted in self._names:
            wanted = f"message-{next(self._message_numbers)}"
        self._names.add(wanted)
        return wanted

    def ordered_turns(self) -> list[Turn]:
        """In time order if the file tells it, else each sub-agent's turns after the step that began it."""
        turns = [turn for turn, _, _ in self._turns]
        numbers = {id(turn): number for turn, number, _ in self._turns if number is not None}
        if len(numbers) == len(turns):
            turns.sort(key=lambda turn: numbers[id(turn)])
        elif all(turn.start_time for turn in turns):
            by_thread = sorted(turns, key=lambda turn: turn.thread)
            if all(a.thread != b.thread or str(a.start_time) <= str(b.start_time) for a, b in pairwise(by_thread)):
                turns.sort(key=lambda turn: str(turn.start_time))
        names = {"main": "main"}
        for turn in turns:
            turn.thread = names.setdefault(turn.thread, f"sub-{len(names)}")
        return turns

    def tools(self, own: Object) -> list[ToolDefinition]:
        if "tools" in own:
            return typed(own["tools"], list[ToolDefinition], "extra.otel_traj.tools")
        tools: list[ToolDefinition] = []
        for _, _, offered in self._turns:
            tools += [tool for tool in offered if tool not in tools]
        for turn, number, offered in self._turns:
            if number is None and offered != tools:
                turn.tool_indexes = [tools.index(tool) for tool in offered]
        return tools


def _among(embedded: list[Object], reference: Object, holder: Document) -> Document | None:
    key = "trajectory_id" if reference.get("trajectory_id") else "session_id"
    found = [subagent for subagent in embedded if reference.get(key) and subagent.get(key) == reference[key]]
    return Document(found[0], holder.path) if len(found) == 1 else None


def _is_atif(value: Any) -> bool:
    return isinstance(value, dict) and "steps" in value and "agent" in value


class _Links:
    """Finds a referred file by its path, else by its id among the files given from the same folder."""

    def __init__(self, file_set: FileSet) -> None:
        self._by_id: dict[tuple[Path, str, str], list[Path]] = defaultdict(list)
        references: dict[Path, list[Object]] = {}
        # A pipe can be read only once.
        files = dict.fromkeys(file.resolve() for file in file_set.files if file.is_file())
        for path in files if len(files) > 1 else ():
            if value := _only_document(path):
                for key in filter(value.get, _ID_KEYS):
                    self._by_id[path.parent, key, str(value[key])].append(path)
                if found := list(_references(value)):
                    references[path] = found
        targets = {path: {self._locate(path, each) for each in found} for path, found in references.items()}
        referred = {target for found in targets.values() for target in found}
        # Files that only refer to each other in a circle, or whose first is broken, are read on their own.
        self.referred_to: set[Path] = set()
        for first in (path for path in targets if path not in referred and targets[path] != {None}):
            with suppress(InvalidInputError, RecursionError):
                opened: dict[Path, Document | None] = {}
                self.read(Document(_only_document(first) or {}, first), opened)
                self.referred_to |= {path for path, document in opened.items() if document} - {first}

    def read(self, root: Document, opened: dict[Path, Document | None] | None = None) -> Trajectory:
        documents = {} if opened is None else opened
        if root.path:
            documents[root.path] = root

        def find(holder: Document, reference: Object) -> Document | None:
            if not (path := holder.path and self._locate(holder.path, reference)):
                return None
            if path not in documents:
                value = _only_document(path)
                documents[path] = Document(value, path) if value else None
            return documents[path]

        return _read_document(root, find)

    def _locate(self, holder: Path, reference: Object) -> Path | None:
        folder = holder.parent
        if isinstance(given := reference.get("trajectory_path"), str):
            given = given.replace("\\", "/")
            # Files are often moved together, and a reference never leads out of its file's folder.
            for relative in (given, given.rpartition("/")[2]):
                with suppress(OSError, ValueError):
                    path = Path(os.path.realpath(folder / relative))
                    if path.is_relative_to(folder) and path.is_file() and path != holder:
                        return path
        key = next(filter(reference.get, _ID_KEYS), "")
        found = [path for path in self._by_id.get((folder, key, str(reference.get(key))), []) if path != holder]
        return found[0] if len(found) == 1 else None


_links = lru_cache(maxsize=1)(_Links)


def _only_document(path: Path) -> Object | None:
    source = Source.of_file(path)
    values = [value for _, value in islice(json_values(source.text(exact=True)), 2)] if detect(source) else []
    return values[0] if len(values) == 1 and _is_atif(values[0]) else None


def _references(value: Any) -> Iterator[Object]:
    """The references in a document whose shape has not been checked yet."""
    waiting = [value]
    while waiting:
        if isinstance(item := waiting.pop(), list):
            waiting += item
        elif isinstance(item, dict):
            if continuation := _continuation_reference(item):
                yield continuation
            if "trajectory_path" in item:
                yield item
            inner = ("steps", "observation", "results", "subagent_trajectory_ref", "subagent_trajectories")
            waiting += [item[key] for key in inner if key in item]
