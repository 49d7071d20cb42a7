"""OpenHands' conversations and evaluation output: the SDK's events, and the actions and observations of version 0."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Failure, Media, Message, Part, Reasoning, Text, ToolCall, Trajectory
from otel_traj.errors import InvalidInputError
from otel_traj.formats.files import spellings
from otel_traj.formats.files.json_values import BRACKET, Broken
from otel_traj.formats.files.sources import Fault, FileSet, Record, Source, placed_values, record_at
from otel_traj.formats.importers.benchmarks.rollouts import Json
from otel_traj.formats.importers.building import content_id
from otel_traj.formats.importers.sessions.events import (
    Attributes,
    Call,
    Compaction,
    Context,
    Event,
    Failed,
    Gap,
    Instructions,
    Interruption,
    Prompt,
    Result,
    Rewind,
    Session,
)
from otel_traj.formats.importers.sessions.runs import runs_of, time_of
from otel_traj.providers import Reply, Usage, openai_chat
from otel_traj.providers.values import at, count, items, mapping, objects, other, text, tool_call, tool_result

_AGENT = "openhands"
_STATE = "base_state.json"
_KINDS = re.compile(r"(SystemPrompt|Message|Action|Observation|AgentError|Conversation\w+|Pause)Event|Condensation")
# An event of an unknown kind that has one of these may have changed what the model saw.
_CONTENT_KEYS = {
    *("llm_message", "system_prompt", "forgotten_event_ids"),
    *("tool_call_id", "tool_call", "action_id", "observation"),
}
_EVENT_FILE = re.compile(r"(?:event-)?(\d+)(?:-[\w-]+)?\.json")
# Where an evaluation's row says whether the tests passed.
_VERDICTS = (("report",), ("test_result", "report"), ("test_result",))


def detect(source: Source) -> bool:
    if source.path and _is_stored(source.path, source.file_set):
        return True
    events = (event for sample in source.samples for event in _events_in(sample)[:5] or [sample])
    return any(map(_is_event, events)) or any(map(_is_evaluation, source.samples))


def read(source: Source) -> Iterator[Session | Record | Fault]:
    path = source.path
    if path and (path.parent.name == "event_cache" or path.name == _STATE):
        return
    files = _event_files(source.file_set).get(path.parent, []) if path else []
    if path not in files:
        yield from _read(placed_values(source, brackets=True), {})
    elif path == files[0]:
        state = next(_objects_in(path.parent.parent / _STATE), {})
        yield from _read((each for file in files for each in placed_values(Source.of_file(file))), state)


def _is_stored(path: Path, file_set: FileSet) -> bool:
    """Whether it is part of a conversation's folder, whatever kind of event it holds."""
    folder = path.parent / "events" if path.name == _STATE else path.parent
    return (path.name == _STATE or path.name.startswith("event-")) and (
        folder.name == "events" and folder in _event_files(file_set) and (folder.parent / _STATE).is_file()
    )


@lru_cache(maxsize=1)
def _event_files(file_set: FileSet) -> dict[Path, list[Path]]:
    """A stored conversation is a folder with a numbered file for each event."""
    numbered = ((int(found[1]), file) for file in file_set.files if (found := _EVENT_FILE.fullmatch(file.name)))
    folders = defaultdict(list)
    for _, file in sorted(numbered):
        if file.parent.name == "events" or file.name.startswith("event-"):
            folders[file.parent].append(file)
    return folders


def _objects_in(path: Path) -> Iterator[Json]:
    return (mapping(value) for _, value in placed_values(Source.of_file(path)))


def _read(values: Iterator[tuple[str, Any]], state: Json) -> Iterator[Session | Record | Fault]:
    """Events are one conversation up to the next bracket."""
    for is_bracket, group in groupby(values, key=lambda placed: placed[1] is BRACKET):
        events: list[Json] = []
        start = ""
        for place, value in () if is_bracket else group:
            if isinstance(value, Broken) or _is_evaluation(value):
                events += [{"kind": "unreadable"}] if events else []
                yield record_at(place, value, _read_evaluation)
            else:
                start = start or place
                events += _events_in(value) or [value]
        if events:
            metrics = objects(list(mapping(at(state, "stats", "usage_to_metrics")).values()))
            reader = _Reader(metrics, text(at(state, "agent", "llm", "model")), is_one_run=False)
            happened = [Attributes(cwd=text(at(state, "workspace", "working_dir"))), *reader.read(events)]
            if any(isinstance(event, Call | Failed | Interruption) for event in happened):
                yield Session(_AGENT, text(state.get("id")) or _id_of(events[0]), happened)
            else:
                yield Fault(f"{start}: no event is the agent's, so this is no run.")


def _is_event(value: Json) -> bool:
    if "kind" in value:
        return bool(_KINDS.fullmatch(str(value["kind"]))) and {"id", "timestamp"} <= value.keys()
    return {"source", "action", "args"} <= value.keys() or {"source", "observation", "extras"} <= value.keys()


def _is_evaluation(value: Json) -> bool:
    return {"instance_id", "history", "test_result"} <= value.keys() and "messages" not in value


def _events_in(value: Json) -> list[Json]:
    """A page from the server's API, or a history, which may pair each action with its observation."""
    given = next((found for key in ("history", "events", "items") if (found := items(value.get(key)))), [])
    return [event for each in given for event in objects(each if isinstance(each, list) else [each])]


def _id_of(event: Json) -> str:
    """An event's own id may be a mere counter."""
    said = at(event, "llm_message", "content") or at(event, "args", "content")
    return content_id([str(event.get("id")), time_of(event.get("timestamp")), said]).removeprefix("import-")


def _read_evaluation(row: Json) -> Trajectory:
    llm = at(row, "metadata", "llm") or at(row, "metadata", "llm_config")
    reader = _Reader(objects([row.get("metrics")]), text(at(llm, "model")), is_one_run=True)
    task, instance = text(at(row, "instance", "problem_statement")), spellings.label(row["instance_id"], "instance_id")
    attributes = {"attempt": row.get("attempt"), "submission": at(row, "test_result", "git_patch")}
    events = list(reader.read(_events_in(row)))
    if not (prompt := next((event for event in events if isinstance(event, Prompt)), None)):
        asked = _parts(row.get("instruction"))
        row_id = content_id([instance, row.get("attempt"), row.get("error"), at(row, "metadata", "eval_output_dir")])
        events.insert(0, prompt := Prompt(row_id, None, [Message("user", asked)] if asked else []))
    prompt.id, prompt.task = f"{instance}-{prompt.id}", task or prompt.task
    if error := text(row.get("error")):
        events.append(Failed(Failure(None, error)))
    if not (runs := list(runs_of(Session(_AGENT, prompt.id, [Attributes(others=attributes), *events])))):
        raise InvalidInputError("no event in `history` is the agent's, so this is no run.")
    run = runs[-1]
    metadata = mapping(run.data)["metadata"]
    metadata["group"] = instance
    if cost := spellings.number(at(row, "metrics", "accumulated_cost"), "accumulated_cost"):
        metadata["metrics"] = {"cost_usd": cost}
    if metadata["total_tokens"] is None and (usage := _usage(at(row, "metrics", "accumulated_token_usage"))):
        metadata["input_tokens"], metadata["output_tokens"] = counts = usage.input_tokens, usage.output_tokens
        metadata["total_tokens"] = sum(filter(None, counts)) or None
    verdicts = (str(at(row, *keys, "resolved")).lower() for keys in _VERDICTS)
    return replace(run, reward=next((float(v == "true") for v in verdicts if v in ("true", "false")), None))


class _Reader:
    """With `is_one_run`, what the user says after the task is the benchmark urging the agent on."""

    def __init__(self, metrics: list[Json], model: str | None, *, is_one_run: bool) -> None:
        usages = (usage for each in metrics for usage in objects(each.get("token_usages")))
        self._usages = {key: usage for usage in usages if (key := text(usage.get("response_id")))}
        self._model, self._is_one_run, self._has_task = model, is_one_run, False
        # By an action's id, the id and the name of its call.
        self._calls: dict[str, tuple[str | None, str]] = {}
        self._responses: set[str] = set()
        # What the model sees, with the ids of the events. The system prompt takes a place, but has no message here.
        self._view: list[tuple[str, Message | None]] = []
        # By an event's id, what the view was after it. Events that the model never sees are parents too.
        self._views: dict[str, tuple[list[tuple[str, Message | None]], int, str | None]] = {}
        self._last_id: str | None = None

    def read(self, events: list[Json]) -> Iterator[Event]:
        # The calls of one reply are an event each.
        for _, alike in groupby(events, key=lambda e: ("tool_name" in e and e.get("llm_response_id")) or id(e)):
            group = list(alike)
            first = group[0]
            if (parent := self._views.get(str(first.get("parent_id")))) and parent[2] != self._last_id:
                self._view, self._last_id = parent[0][: parent[1]], parent[2]
                yield Rewind(self._last_id)
            for event in self._from_sdk(group) if "kind" in first else self._from_version_0(first):
                self._note(event, str(first.get("id")))
                self._has_task |= isinstance(event, Call)
                yield event
            self._views |= {str(each.get("id")): (self._view, len(self._view), self._last_id) for each in group}
            # Offsets into the view count events.
            self._view += [(str(each.get("id")), None) for each in group[1:]]

    def _note(self, event: Event, event_id: str) -> None:
        if isinstance(event, Instructions):
            self._view.append((event_id, None))
        elif isinstance(event, Prompt):
            self._view.append((event_id, event.messages[0]))
            self._last_id = event.id
        elif isinstance(event, Context | Result | Compaction) or (isinstance(event, Call) and not event.is_aside):
            if not isinstance(event, Compaction):
                self._view.append((event_id, event.reply.choices[0] if isinstance(event, Call) else event.message))
            self._last_id = event.id = event_id

    def _from_sdk(self, group: list[Json]) -> Iterator[Event]:
        event = group[0]
        time, said = event.get("timestamp"), mapping(event.get("llm_message"))
        added = _parts(event.get("extended_content"))
        match str(event["kind"]).strip().lower():
            case "systempromptevent":
                parts = _parts([event.get("system_prompt"), event.get("dynamic_context")])
                tools = [{"name": tool.get("title")} | tool for tool in objects(event.get("tools"))]
                named = [tool if "function" in tool else _described(tool) for tool in tools]
                yield Instructions([Message("system", parts)], openai_chat.read_tools(named))
            case "messageevent" if str(said.get("role")).lower() == "assistant":
                yield self._call(event, Message("assistant", _thoughts(said) + _parts(said.get("content"))))
            case "messageevent" if str(said.get("role")).lower() in ("user", "system"):
                yield self._asked(event, _parts(said.get("content")), added)
            case "actionevent":
                parts = _thoughts(event) + [part for each in group for part in _parts(each.get("thought"))]
                calls = [self._tool_call(each) for each in group]
                yield self._call(event, Message("assistant", parts, calls))
            case "observationevent":
                failed = str(at(event, "observation", "is_error")).lower() == "true"
                observation = mapping(event.get("observation"))
                given = observation.get("content", observation.get("output", observation.get("message")))
                yield self._result(event, _parts(given) + added, failed=failed)
            case "userrejectobservation":
                yield self._result(event, _parts(f"Action rejected: {event.get('rejection_reason')}"), failed=True)
            case "agenterrorevent":
                yield self._result(event, _parts(event.get("error")), failed=True)
            case "condensation":
                if text(event.get("llm_response_id")) in self._usages:
                    call = self._call(event, Message("assistant", _parts(event.get("summary"))))
                    call.is_aside = True
                    yield call
                yield self._condensed(event, event)
            case "conversationerrorevent":
                yield Failed(Failure(text(event.get("code")), text(event.get("detail"))), time)
            case "pauseevent" | "interruptevent":
                yield Interruption(time)
            case "unreadable" | "acptoolcallevent":
                yield Gap("unreadable_content")
            case _ if event.keys() & _CONTENT_KEYS:
                yield Gap("unreadable_content")

    def _from_version_0(self, event: Json) -> Iterator[Event]:
        action, arguments, time = event.get("action"), mapping(event.get("args")), event.get("timestamp")
        about, is_agents = mapping(event.get("tool_call_metadata")), event.get("source") == "agent"
        if action == "system":
            system = Message("system", _parts(arguments.get("content")))
            yield Instructions([system], openai_chat.read_tools(arguments.get("tools")))
        elif action and (reply := openai_chat.read_reply(about.get("model_response"))).choices:
            self._calls[str(event.get("id"))] = text(about.get("tool_call_id")), str(about.get("function_name"))
            # Each of a reply's calls repeats the whole response.
            if (key := content_id(about["model_response"])) not in self._responses:
                self._responses.add(key)
                yield Call(reply=reply, time=time, request_model=self._model)
        elif action == "message":
            parts = _parts([arguments.get("content"), {"type": "image", "image_urls": arguments.get("image_urls")}])
            spent = objects(at(event, "llm_metrics", "token_usages"))[-1:]
            reply_to = event | {"llm_response_id": spent[0].get("response_id")} if spent else event
            yield self._call(reply_to, Message("assistant", parts)) if is_agents else self._asked(event, parts, [])
        elif action == "condensation":
            yield self._condensed(event, arguments)
        elif action and is_agents and action not in ("null", "recall", "change_agent_state", "condensation_request"):
            given = {key: value for key, value in arguments.items() if key != "thought"}
            call = self._tool_call({"id": event.get("id"), "tool_name": action, "tool_call": {"arguments": given}})
            yield self._call(event, Message("assistant", _parts(arguments.get("thought")), [call]))
        elif (kind := event.get("observation")) == "agent_state_changed":
            if at(event, "extras", "agent_state") == "error":
                yield Failed(Failure(None, text(at(event, "extras", "reason"))), time)
        elif kind and kind != "null" and (about or str(event.get("cause")) in self._calls):
            failed = kind in ("error", "user_rejected") or event.get("success") is False
            answer = {"action_id": event.get("cause"), "tool_call_id": about.get("tool_call_id"), "timestamp": time}
            yield self._result(answer, _parts(event.get("content")), failed=failed)
        elif kind == "error":
            yield Context(Message("user", _parts(event.get("content")), sent_as="observation"), time)

    def _asked(self, event: Json, typed: list[Part], added: list[Part]) -> Prompt | Context:
        message, time = Message("user", typed + added), event.get("timestamp")
        if str(event.get("source", "user")).lower() != "user" or (self._is_one_run and self._has_task):
            return Context(message, time)
        self._has_task = True
        return Prompt(_id_of(event), time, [message], Message("user", typed).text)

    def _call(self, event: Json, message: Message) -> Call:
        response_id = text(event.get("llm_response_id"))
        spent = self._usages.get(response_id or "", {})
        reply = Reply(id=response_id, model=text(spent.get("model")), choices=[message], usage=_usage(spent) or Usage())
        return Call(reply=reply, time=event.get("timestamp"), request_model=self._model)

    def _tool_call(self, event: Json) -> ToolCall:
        given = mapping(at(event, "tool_call", "function") or event.get("tool_call"))
        parsed = {key: value for key, value in mapping(event.get("action")).items() if key != "kind"}
        call_id = text(event.get("tool_call_id")) or str(event.get("id"))
        call = tool_call(call_id, event.get("tool_name") or given.get("name"), given.get("arguments", parsed))
        self._calls[str(event.get("id"))] = call.id, call.function.name
        return call

    def _result(self, event: Json, parts: list[Part], *, failed: bool) -> Result:
        call_id, name = self._calls.get(str(event.get("action_id")), (None, event.get("tool_name")))
        message = tool_result(event.get("tool_call_id") or call_id, parts, failed=failed, name=name)
        return Result(message, event.get("timestamp"))

    def _condensed(self, event: Json, fields: Json) -> Compaction:
        forgotten = set(map(str, items(fields.get("forgotten_event_ids"))))
        start, end = (fields.get(f"forgotten_events_{edge}_id") for edge in ("start", "end"))
        if isinstance(start, int) and isinstance(end, int):
            forgotten |= {key for key, _ in self._view if key.isdecimal() and start <= int(key) <= end}
        self._view = [each for each in self._view if each[0] not in forgotten]
        offset = count(spellings.counts(fields.get("summary_offset")))
        if (summary := _parts(fields.get("summary"))) and offset is not None:
            self._view = [each for each in self._view if not each[0].endswith("-summary")]
            self._view.insert(min(offset, len(self._view)), (f"{event.get('id')}-summary", Message("user", summary)))
        return Compaction([message for _, message in self._view if message], event.get("timestamp"))


def _described(tool: Json) -> Json:
    """The SDK records the class of a tool's arguments, and not their schema."""
    return {"name": tool["name"] or tool.get("kind"), "description": tool.get("description")}


def _usage(spent: Any) -> Usage | None:
    names = ("prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
    sent, made, read, written, thought = (count(spellings.counts(at(spent, name))) for name in names)
    if not sent:
        return None
    return Usage(
        input_tokens=sent,
        output_tokens=made,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=thought,
    )


def _thoughts(said: Json) -> list[Part]:
    blocks = objects(said.get("thinking_blocks"))
    signed = [Reasoning(text(b.get("thinking")) or "", text(b.get("signature") or b.get("data"))) for b in blocks]
    plain = items(at(said, "responses_reasoning_item", "summary")) or [said.get("reasoning_content")]
    return [*signed] or [Reasoning(words) for each in plain if (words := text(each))]


def _parts(content: Any) -> list[Part]:
    parts: list[Part] = []
    for part in filter(None, content if isinstance(content, list) else [content]):
        if isinstance(words := at(part, "text") if isinstance(part, dict) else part, str):
            parts += [Text(words)] if words else []
        elif isinstance(part, dict) and "image_urls" in part:
            parts += [Media.from_uri("image", None, url) for url in items(part["image_urls"]) if text(url)]
        else:
            parts.append(other(text(at(part, "type")) or "content", part))
    return parts
