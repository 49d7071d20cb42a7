"""Claude Code's sessions: `projects/<folder>/<id>.jsonl`, and its sub-agents under `<id>/subagents/`.

Lines form a tree by `uuid` and `parentUuid`. Each block of a reply is a line, which repeats the reply's usage, and the
results of its first tool calls may come before its last block.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

from otel_traj.document import Failure, Message, Role, Text
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Source
from otel_traj.formats.importers.building import content_id
from otel_traj.formats.importers.protocol import Agent, Found, entries, entries_beside, folder_from
from otel_traj.formats.importers.sessions.claude_requests import Requests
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
    SubAgent,
)
from otel_traj.formats.importers.sessions.runs import time_of
from otel_traj.providers import Request
from otel_traj.providers.anthropic_messages import read_content, read_message, read_reply
from otel_traj.providers.values import items, mapping, objects, text

Line = dict[str, Any]

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_OPENING_TYPES = ("queue-operation", "api-request-route", "file-history-snapshot")
_PROVIDERS = {"bedrock": "aws.bedrock", "vertex": "gcp.vertex_ai"}
_INJECTED = re.compile(r"\s*<(system-reminder|ide_\w+|user-prompt-submit-hook|session-start-hook)>.*?</\1>", re.S)
_NOT_TYPED = re.compile(r"\s*<(task-notification|local-command-\w+|bash-\w+|user-memory-input|teammate-message)\b")
_COMMAND = re.compile(r"\s*<command-(?:name|message)>")
# This comes before a command that Claude Code runs by itself, such as /model, which asks nothing of the model.
_CAVEAT = re.compile(r"<local-command-caveat>|Caveat: ")
_INTERRUPTED = re.compile(r"\[Request interrupted by user[^\]]*\]\s*")


def _discover(folder: Path) -> Iterator[Found]:
    for path in folder.glob("projects/*/*.jsonl"):
        if not path.name.startswith("agent-"):
            yield Found(path, _sub_agent_files(path))


def _sub_agent_files(path: Path) -> list[Path]:
    return sorted((path.with_suffix("") / "subagents").rglob("agent-*.jsonl"))


AGENT = Agent("claude-code", lambda: folder_from("CLAUDE_CONFIG_DIR", ".claude"), _discover)


def detect(source: Source) -> bool:
    return any(
        (_is_message(line) and "uuid" in line and not {"parentUuid", "sessionId", "isSidechain"}.isdisjoint(line))
        or (line.get("type") in _OPENING_TYPES and ("sessionId" in line or "messageId" in line))
        or (line.get("type") == "summary" and "leafUuid" in line)
        for line in source.samples
    )


def _is_message(line: Line) -> bool:
    return line.get("type") in ("user", "assistant") and "content" in mapping(line.get("message"))


def read(source: Source) -> Iterator[Session]:
    path, first = source.path, next(filter(_is_message, source.samples), {})
    named = next(filter(None, (text(line.get("sessionId")) for line in source.samples)), None)
    is_sub_agent = first.get("isSidechain") is True
    if path and is_sub_agent:
        parents = (folder / f"{named}.jsonl" for folder in path.absolute().parents[:5])
        if any(parent != path.absolute() and parent.is_file() for parent in parents):
            return
    # A resumed session may begin with lines that have the id of the one before.
    session_id = path.stem if path and _UUID.fullmatch(path.stem) else named or str(first.get("uuid"))
    session = _Session(session_id, source, _restamped_lines(source))
    lines = entries(source) if is_sub_agent else session.main_lines(entries(source))
    yield Session(AGENT.name, session_id, _Thread(session, is_main=True).events(lines))


def _restamped_lines(source: Source) -> set[Any]:
    """The ids of lines that were copied from an earlier session's file.

    Older versions resume in a new file, and mark the copied lines only by giving them all the time of that moment.
    """
    first = next(filter(_is_message, source.samples), {})
    reply = next((line for line in source.samples if line.get("type") == "assistant"), {})
    # The times are compared to a tenth of a second.
    if not source.path or first is reply or _time(first)[:21] != _time(reply)[:21]:
        return set()
    openings = ((_opening(path, path.stat().st_size), path) for path in source.path.parent.glob("*.jsonl"))
    earlier = [(time, path) for (uuid, time), path in openings if uuid == first.get("uuid") and time < _time(first)]
    return {text(line.get("uuid")) for line in _lines_of(max(earlier)[1])} - {None} if earlier else set()


@lru_cache(maxsize=4096)
def _opening(path: Path, size_bytes: int) -> tuple[Any, str]:
    first = next(filter(_is_message, _lines_of(path)), {})
    return first.get("uuid"), _time(first)


@dataclass
class _Child:
    """A sub-agent: its first message, and its file or else its lines."""

    first: Line
    path: Path | None = None
    lines: list[Line] = field(default_factory=list)


class _Session:
    """What the main agent and its sub-agents share."""

    def __init__(self, session_id: str, source: Source, copied: set[Any]) -> None:
        self.id, self._source, self._path, self._copied = session_id, source, source.path, copied
        self.seen: set[str] = set()
        self.provider = "anthropic"
        self._waiting: list[_Child] = []
        self._agent_ids: set[str] = set()
        # `_jobs` has the arguments of each tool call that starts a sub-agent, until that sub-agent is found.
        # `_call_ids` has the id of that call by the sub-agent's id.
        self._jobs: dict[str, Line] = {}
        self._call_ids: dict[str, str] = {}
        for file in _sub_agent_files(source.path) if source.path else ():
            self._add_file(file)

    def main_lines(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Sets aside the sub-agents' lines, which older versions put among the others."""
        child_of: dict[str, _Child] = {}
        for line in lines:
            if line.get("isSidechain") is not True:
                yield line
                continue
            if not (child := child_of.get(str(line.get("parentUuid")))):
                self._waiting.append(child := _Child(line))
                self._agent_ids.add(str(line.get("agentId")))
            child.lines.append(line)
            child_of[str(line.get("uuid", ""))] = child

    def is_copy(self, line: Line) -> bool:
        """Whether the line comes from another session, whose own file is still there to be read."""
        origins = line.get("requestSessionId"), mapping(line.get("forkedFrom")).get("sessionId"), line.get("sessionId")
        return text(line.get("uuid")) in self._copied or any(map(self._has_file_of, origins))

    def _has_file_of(self, other_id: Any) -> bool:
        is_other = _UUID.fullmatch(text(other_id) or "") and other_id != self.id
        return bool(is_other and self._path and self._path.with_name(f"{other_id}.jsonl").is_file())

    def note_call(self, block: Line) -> None:
        if block.get("name") in ("Agent", "Task"):
            self._jobs[str(block.get("id"))] = mapping(block.get("input"))

    def note_result(self, agent_id: str, call_id: str) -> bool:
        """Notes which call started a sub-agent. Returns whether its lines were found, here or with a fork's parent."""
        self._call_ids.setdefault(agent_id, call_id)
        if self._path and agent_id not in self._agent_ids and re.fullmatch(r"[\w-]+", agent_id):
            name, folder = f"agent-{agent_id}.jsonl", self._path.parent
            if file := next(folder.glob(name), None) or next(folder.glob(f"*/subagents/{name}"), None):
                self._add_file(file)
        return agent_id in self._agent_ids

    def sub_agents(self, before: str | None) -> Iterator[SubAgent]:
        """The sub-agents that began before this time.

        Time decides their run, since some, such as skills, have no call.
        """
        self._waiting.sort(key=lambda child: _time(child.first))
        while self._waiting and (before is None or _time(self._waiting[0].first) < before):
            yield self._sub_agent(self._waiting.pop(0))

    def _sub_agent(self, child: _Child) -> SubAgent:
        about = next(_lines_of(child.path.with_suffix(".meta.json")), {}) if child.path else {}
        asked = _text_of(mapping(child.first.get("message")))
        call_id = text(about.get("toolUseId")) or self._call_ids.get(str(child.first.get("agentId")))
        call_id = call_id or next((key for key, job in self._jobs.items() if job.get("prompt") == asked), None)
        job = self._jobs.pop(call_id or "", {})
        lines = entries_beside(self._source, child.path) if child.path else iter(child.lines)
        if child.first.get("type") == "assistant" and job.get("prompt"):
            # Some versions leave the prompt out of the sub-agent's file.
            lines = chain([{"type": "user", "message": {"content": job["prompt"]}}], lines)
        name = text(about.get("agentType")) or text(job.get("subagent_type"))
        return SubAgent(_Thread(self).events(lines), call_id, name)

    def _add_file(self, path: Path) -> None:
        if first := next(filter(_is_message, _lines_of(path)), None):
            self._waiting.append(_Child(first, path))
            self._agent_ids.add(path.stem.removeprefix("agent-"))


def _lines_of(path: Path) -> Iterator[Line]:
    with suppress(OSError):
        yield from entries(Source.of_file(path))


@dataclass
class _Step:
    """The lines of one reply, and what has followed its first."""

    lines: list[Line]
    request: Request | None
    start_time: Any
    attempts: int
    blocks: list[Any] = field(default_factory=list)
    after: list[Event] = field(default_factory=list)


class _Thread:
    """One agent's lines as events."""

    def __init__(self, session: _Session, *, is_main: bool = False) -> None:
        self._session, self._is_main = session, is_main
        self._requests = Requests()
        self._step: _Step | None = None
        self._retries = 0
        self._follows_caveat = False
        # Only its first reply tells whether a prompt is a fork's copy. Until then, it and what follows wait here.
        self._held: list[Event] = []
        self._is_copy = False
        # For each line: the last event up to it, and how many prompts and replies there had been.
        self._places: dict[str, tuple[str | None, int]] = {}
        self._place: tuple[str | None, int] = None, 0
        self._exchanges = 0
        # What a compaction may keep, by line.
        self._messages: dict[str, list[Message]] = {}
        self._kept: list[str] = []

    def events(self, lines: Iterable[Line]) -> Iterator[Event]:
        for line in lines:
            uuid = text(line.get("uuid"))
            if uuid not in self._session.seen:
                yield from self._read(line)
            if uuid:
                self._session.seen.add(uuid)
                parent = self._places.get(str(line.get("parentUuid")), self._place)
                is_aside = line.get("type") not in ("user", "assistant") and parent[1] != self._place[1]
                self._places[uuid] = parent if is_aside else self._place
        yield from self._close(None)

    def _read(self, line: Line) -> Iterator[Event]:
        match line.get("type"), line.get("subtype"):
            case "assistant", _ if _is_message(line):
                yield from self._assistant(line)
            case "user", _ if _is_message(line):
                yield from self._user(line)
            case "attachment", _:
                self._attachment(line)
            case "system", "api_error":
                self._retries += 1
            case "system", "compact_boundary":
                yield from self._finish_step()
                about = mapping(line.get("compactMetadata"))
                self._kept = list(map(str, items(mapping(about.get("preservedMessages")).get("uuids"))))
                if about.get("trigger") == "auto":
                    # The call that wrote the summary has no line.
                    self._add(Gap("no_usage"))
            case "api-request", _:
                self._requests.add_request(line)
            case "api-request-blob", _:
                self._requests.add_blob(line)
            case "api-request-shape", _:
                shape = self._requests.add_shape(line)
                self._add(Instructions(shape.messages, shape.tools))
            case "api-request-route", _:
                self._session.provider = _PROVIDERS.get(str(line.get("provider")), "anthropic")
            case kind, _ if kind in ("user", "assistant") or "role" in mapping(line.get("message")):
                self._add(Gap("unreadable_content"))

    def _add(self, event: Event) -> None:
        (self._step.after if self._step else self._held).append(event)
        if event_id := getattr(event, "id", None):
            self._place = event_id, self._place[1]

    def _advance(self, event_id: str | None) -> None:
        self._exchanges += 1
        self._place = event_id, self._exchanges

    def _release(self) -> Iterator[Event]:
        held, self._held = self._held, []
        return iter(held)

    def _close(self, time: str | None) -> Iterator[Event]:
        yield from self._finish_step()
        yield from self._release()
        if self._is_main:
            yield from self._session.sub_agents(time)

    def _assistant(self, line: Line) -> Iterator[Event]:
        body, time = line["message"], line.get("timestamp")
        is_continued = self._step and body.get("id") and _reply_key(line) == _reply_key(self._step.lines[0])
        if not is_continued:
            self._requests.join_user_lines()
        if body.get("model") == "<synthetic>" or line.get("isApiErrorMessage"):
            if line.get("isApiErrorMessage"):
                self._note_origin(line)
                self._add(Failed(Failure(text(line.get("error")), _text_of(body)), time))
            else:
                self._add(Context(self._said(line)[0], time, text(line.get("uuid"))))
            return
        if not (self._step and is_continued):
            yield from self._finish_step()
            self._note_origin(line)
            cwd, branch, version = (text(line.get(key)) for key in ("cwd", "gitBranch", "version"))
            self._add(Attributes(cwd, None if branch == "HEAD" else branch, version))
            yield from self._release()
            self._step = _Step([], *self._requests.find(line.get("requestRef")), self._retries + 1)
            self._retries = 0
            self._advance(text(line.get("uuid")))
        self._step.lines.append(line)
        blocks = body["content"] if isinstance(body["content"], list) else [body["content"]]
        # Some versions repeat the earlier blocks in each line.
        self._step.blocks += [block for block in blocks if block not in self._step.blocks]

    def _note_origin(self, line: Line) -> None:
        is_copy = self._is_main and self._session.is_copy(line)
        if prompt := next((event for event in self._held if isinstance(event, Prompt)), None):
            prompt.is_copy = is_copy
        elif is_copy != self._is_copy:
            # A fork goes on with a copied run, or begins in the middle of one.
            self._held.insert(0, Prompt(_id_of(line), line.get("timestamp"), [], is_copy=is_copy))
        self._is_copy = is_copy

    def _finish_step(self) -> Iterator[Event]:
        if not (step := self._step):
            return
        self._step = None
        first, last = step.lines[0], step.lines[-1]
        usage = spellings.counts(last["message"].get("usage"))
        reply = read_reply(last["message"] | {"content": step.blocks, "usage": usage})
        self._messages |= {str(line.get("uuid")): reply.choices for line in step.lines}
        for block in objects(step.blocks):
            self._session.note_call(block)
        self._requests.add_reply(step.blocks, reply.choices)
        yield Call(
            reply=reply,
            time=last.get("timestamp"),
            start_time=step.start_time,
            request=step.request,
            request_model=text(first.get("requestedModel")),
            provider=self._session.provider,
            attempts=step.attempts,
            id=text(first.get("uuid")),
        )
        yield from step.after

    def _user(self, line: Line) -> Iterator[Event]:
        uuid, time = text(line.get("uuid")), line.get("timestamp")
        messages = self._said(line)
        if any(message.role == "tool" for message in messages):
            self._results(line, messages)
            return
        said = messages[0].text
        follows_caveat, self._follows_caveat = self._follows_caveat, bool(line.get("isMeta") and _CAVEAT.match(said))
        if _INTERRUPTED.fullmatch(said):
            self._add(Interruption(time, messages[0], uuid))
        elif line.get("isCompactSummary"):
            kept = {id(message): message for key in self._kept for message in self._messages.get(key, [])}
            self._add(Compaction([*messages, *kept.values()], time, uuid))
            self._places |= dict.fromkeys(self._kept, self._place)
        elif not _is_typed(line, said) or (follows_caveat and _COMMAND.match(said)):
            self._follow_parent(line)
            self._add(Context(messages[0], time, uuid))
        else:
            yield from self._close(_time(line))
            self._follow_parent(line)
            self._add(prompt := Prompt(_id_of(line), time, messages, _task(messages[0])))
            self._advance(prompt.id)
            self._retries = 0

    def _follow_parent(self, line: Line) -> None:
        """Adds a rewind if the line's parent shows that the person went back to an earlier point."""
        is_root = line.get("parentUuid", "") is None
        place = (None, 0) if is_root else self._places.get(str(line.get("parentUuid")), self._place)
        if place[1] != self._place[1]:
            self._add(Rewind(place[0]))
            self._place = place

    def _results(self, line: Line, messages: list[Message]) -> None:
        uuid, time = text(line.get("uuid")), line.get("timestamp")
        agent_id = text(mapping(line.get("toolUseResult")).get("agentId"))
        for message in messages:
            if message.role != "tool":
                is_stop = _INTERRUPTED.fullmatch(message.text)
                self._add(Interruption(time, message, uuid) if is_stop else Context(message, time, uuid))
                continue
            self._add(Result(message, time, id=uuid))
            if agent_id and not self._is_copy and not self._session.note_result(agent_id, message.tool_call_id or ""):
                self._add(SubAgent(None))

    def _attachment(self, line: Line) -> None:
        """Adds an attachment as context. Older versions record its text only if it is a remark typed during a run."""
        attachment = mapping(line.get("attachment"))
        parts = [part for each in objects(line.get("rendered")) for part in read_content(each.get("content"))]
        if not parts and attachment.get("type") == "queued_command":
            parts = read_content(attachment.get("prompt"))
        role: Role = "system" if line.get("renderedRole") == "system" else "user"
        if parts:
            self._add(Context(Message(role, parts), line.get("timestamp"), text(line.get("uuid"))))

    def _said(self, line: Line) -> list[Message]:
        role, content = line["type"], line["message"]["content"]
        messages = self._messages[str(line.get("uuid"))] = read_message({"role": role, "content": content})
        (self._requests.add_reply if role == "assistant" else self._requests.add_user_line)(content, messages)
        return messages


def _id_of(line: Line) -> str:
    """The line's UUID, which a fork keeps. If a tool has rewritten the ids as numbers, a hash of the line is used."""
    uuid = str(line.get("uuid"))
    return uuid if _UUID.fullmatch(uuid) else content_id([uuid, _time(line), _text_of(line["message"])])


def _time(line: Line) -> str:
    return time_of(line.get("timestamp")) or ""


def _reply_key(line: Line) -> list[Any]:
    return [line["message"].get("id"), line.get("requestId"), line.get("requestRef")]


def _text_of(message: Line) -> str:
    return Message("user", read_content(message.get("content"))).text


def _is_typed(line: Line, said: str) -> bool:
    is_person = mapping(line.get("origin")).get("kind") in (None, "human", "channel")
    is_injected = said and not _INJECTED.sub("", said).strip()
    return is_person and not (line.get("isMeta") or is_injected or _NOT_TYPED.match(said))


def _task(message: Message) -> str | None:
    texts = (_INJECTED.sub("", part.text).strip() for part in message.content if isinstance(part, Text))
    typed = "\n".join(each for each in texts if each and not _INTERRUPTED.fullmatch(each))
    if _COMMAND.match(typed) and (name := re.search(r"<command-name>/?(.*?)</command-name>", typed)):
        arguments = re.search(r"<command-args>(.*)</command-args>", typed, re.S)
        return f"/{name[1]} {arguments[1] if arguments else ''}".strip()
    return typed or None
