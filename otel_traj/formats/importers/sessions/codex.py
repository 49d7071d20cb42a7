"""Codex's rollouts: `sessions/YYYY/MM/DD/rollout-*.jsonl`, also compressed, and those in `archived_sessions`.

`response_item` lines are the history, in the shape of OpenAI's Responses. `event_msg` lines repeat them for the screen,
and tell where turns begin and end. A turn is Codex's word for all that follows one request.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

from otel_traj import jsontext
from otel_traj.document import Failure, Message, Text
from otel_traj.formats.files import spellings
from otel_traj.formats.files.sources import Fault, Source
from otel_traj.formats.importers.protocol import Agent, entries, entries_beside, folder_from
from otel_traj.formats.importers.sessions import codex_files
from otel_traj.formats.importers.sessions.codex_files import Rollout, Rollouts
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
from otel_traj.formats.importers.sessions.sub_agents import Child, nested
from otel_traj.providers import Reply, Usage, openai_responses
from otel_traj.providers.values import count, items, mapping, objects, text, tool_result

Record = dict[str, Any]

AGENT = Agent("codex", lambda: folder_from("CODEX_HOME", ".codex"), codex_files.discover)

_LABELS = "internal_chat_message_metadata_passthrough"
# Recognises what Codex adds to the user's messages, for versions that do not label it.
_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|Warning: (apply_patch was requested|The maximum number of)"
    r"|<(\w+_(context|instructions|notification|plugins)|skill|turn_aborted|user_(shell_command|action)|hook_prompt)\b)"
)
_AROUND_AN_IMAGE = re.compile(r"</?image\b[^>]*>")
# An editor puts its open files before this.
_REQUEST_HEADING = re.compile(r"^## My request( for Codex)?:\s*", re.M)
_FAILED = re.compile(
    r"((Chunk ID|Wall time): .*\n)*((Process exited with code|Exit code:) -?[1-9]|aborted\b|[\w ]*rejected by user)"
    r"|apply_patch verification failed|unsupported call: |failed to parse function arguments"
)
_UUID_7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")


def detect(source: Source) -> bool:
    kinds = ("session_meta", "turn_context", "response_item")
    return any(record.get("type") in kinds and isinstance(record.get("payload"), dict) for record in source.samples[:3])


def read(source: Source) -> Iterator[Session | Fault]:
    rollouts, records = codex_files.around(source.path), entries(source)
    first = next(records, {})
    meta = mapping(first.get("payload"))
    if first.get("type") != "session_meta" or not (thread_id := text(meta.get("id"))):
        if first:
            yield Fault(f"{source.place}: the first line is not Codex's `session_meta` with an `id`.", is_foreign=True)
    elif codex_files.parent_of(meta) not in rollouts.of_thread:
        yield Session(AGENT.name, thread_id, _events(meta, records, rollouts, source))


def _events(meta: Record, records: Iterable[Record], rollouts: Rollouts, source: Source) -> Iterator[Event]:
    thread = _Thread(meta, rollouts, source)
    children = [
        Child(child.thread_id, child.name, child.start_time, partial(_child_events, child, rollouts, source))
        for child in rollouts.children(meta["id"], text(meta.get("timestamp")) or "")
    ]
    return nested(thread.events(records), children, thread.callers)


def _child_events(rollout: Rollout, rollouts: Rollouts, source: Source) -> Iterator[Event]:
    records = entries_beside(source, rollout.path)
    if text((meta := mapping(next(records, {}).get("payload"))).get("id")):
        yield from _events(meta, records, rollouts, source)


@dataclass
class _Step:
    """One model call's lines, and the results of its tool calls."""

    output: list[Record] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    time: Any = None
    usage: Record | None = None
    response_id: str | None = None
    model: str | None = None
    is_complete: bool = False
    is_aside: bool = False


class _Thread:
    def __init__(self, meta: Record, rollouts: Rollouts, source: Source) -> None:
        self._meta, self._rollouts, self._source = meta, rollouts, source
        self.callers: dict[str, str] = {}
        self._step = _Step()
        self._model: str | None = None
        self._turn_id: str | None = None
        self._prompt_ids: list[str] = []
        self._prompt_count = 0
        self._is_in_turn = self._has_prompt = self._has_usage_records = self._is_reviewing = False
        self._thoughts: list[str] = []
        self._failed_calls: set[str | None] = set()
        self._totals: Any = None
        # Early versions wrote a call's counts before its items.
        self._early_usage: Record | None = None
        # The thread whose lines are being copied here, and whether the latest `Prompt` was one of its.
        self._origin: str | None = None
        self._is_after_copy = False
        self._origin_requests: Counter[str] | None = None

    def events(self, records: Iterable[Record]) -> Iterator[Event]:
        meta, is_whole = self._meta, True
        if base := mapping(meta.get("history_base")):
            yield from self._begin_copy(text(base.get("thread_id")) or "base")
            is_whole = base.get("thread_id") in self._rollouts.by_id
            for record in self._base_records(meta, set()):
                yield from self._add(record)
            yield from self._end_step()
            self._origin = None
        elif origin := text(meta.get("forked_from_id")):
            yield from self._begin_copy(origin)
        yield from self._describe(meta)
        for record in records:
            if self._origin and self._is_own(record):
                yield from self._end_step()
                self._origin, self._is_in_turn = None, False
            for event in self._add(record):
                yield event
                if isinstance(event, Prompt) and not is_whole:
                    yield Gap("no_earlier_history")
        yield from self._end_step()

    def _base_records(self, meta: Record, seen: set[str]) -> Iterator[Record]:
        base = mapping(meta.get("history_base"))
        rollout_id, end = text(base.get("thread_id")) or "", count(base.get("end_ordinal_exclusive")) or 0
        if rollout_id not in seen and (rollout := self._rollouts.by_id.get(rollout_id)):
            records = entries_beside(self._source, rollout.path)
            yield from self._base_records(mapping(next(records, {}).get("payload")), seen | {rollout_id})
            yield from takewhile(lambda record: (count(record.get("ordinal")) or 0) < end, records)

    def _begin_copy(self, origin: str) -> Iterator[Event]:
        self._origin, self._is_after_copy = origin, True
        yield Prompt(origin, None, [], is_copy=True)

    def _is_own(self, record: Record) -> bool:
        """Whether a record is the thread's own, and not a fork's copy of its origin's.

        Times do not tell, since copies get new ones. UUIDv7 ids do, and without those the origin's requests are
        compared.
        """
        payload, thread_id = mapping(record.get("payload")), self._meta["id"]
        if _UUID_7.match(turn_id := text(payload.get("turn_id")) or "") and _UUID_7.match(thread_id):
            return bool(turn_id > thread_id)
        if (start := count(self._meta.get("subagent_history_start_ordinal"))) is not None:
            return (count(record.get("ordinal")) or 0) >= start
        if _UUID_7.match(self._turn_id or "") or (request := _request(payload)) is None:
            return False
        if self._origin_requests is None:
            began = text(self._meta.get("timestamp")) or "~"
            self._origin_requests = Counter(
                asked
                for rollout in self._rollouts.of_thread.get(self._origin or "", ())
                for line in entries_beside(self._source, rollout.path)
                if str(line.get("timestamp")) <= began and (asked := _request(mapping(line.get("payload")))) is not None
            )
        self._origin_requests[request] -= 1
        return self._origin_requests[request] < 0

    def _describe(self, meta: Record) -> Iterator[Event]:
        branch = text(mapping(meta.get("git")).get("branch"))
        yield Attributes(text(meta.get("cwd")), branch, text(meta.get("cli_version")))
        if instructions := text(mapping(meta.get("base_instructions")).get("text")):
            yield Instructions([Message("system", [Text(instructions)])])

    def _add(self, record: Record) -> Iterator[Event]:
        payload, time = mapping(record.get("payload")), record.get("timestamp")
        match record.get("type"):
            case "session_meta" if payload.get("id") == self._meta["id"]:
                yield from self._describe(payload)
            case "session_meta" if not self._prompt_count and not self._origin:
                yield from self._begin_copy(str(payload.get("id")))
            case "turn_context":
                self._model = text(payload.get("model")) or self._model
                self._turn_id = text(payload.get("turn_id")) or self._turn_id
                yield Attributes(cwd=text(payload.get("cwd")))
            case "response_item" if payload.get("type") != "ghost_snapshot":
                yield from self._item(payload, time)
            case "token_usage_record":
                if self._step.is_complete:
                    yield from self._end_step()
                step, self._has_usage_records, self._early_usage = self._step, True, None
                step.usage, step.response_id = mapping(payload.get("usage")), text(payload.get("response_id"))
                step.model, step.time, step.is_complete = text(payload.get("model")), time, True
            case "compacted":
                yield from self._compaction(payload, time)
            case "event_msg":
                yield from self._event(payload, time)
            case _ if payload.keys() & {"role", "call_id", "replacement_history"}:
                yield Gap("unreadable_content")

    def _event(self, event: Record, time: Any) -> Iterator[Event]:
        item = mapping(event.get("item")) if event.get("type") == "item_completed" else event
        match item.get("type"):
            case "task_started" | "turn_started":
                yield from self._end_step()
                self._turn_id, self._is_in_turn, self._has_prompt = text(event.get("turn_id")), True, False
                self._has_usage_records = False
            case "task_complete" | "turn_complete" | "turn_aborted" | "error":
                yield from self._end_step()
                error = event if event["type"] == "error" else mapping(event.get("error"))
                if event["type"] == "turn_aborted":
                    yield Interruption(time)
                elif error:
                    yield Failed(Failure(text(error.get("codex_error_info")), text(error.get("message"))), time)
                self._is_in_turn &= event["type"] == "error"
                self._is_reviewing, self._early_usage = False, None
            case "entered_review_mode" | "EnteredReviewMode":
                yield from self._end_step()
                yield self._prompt([], text(item.get("user_facing_hint")), time)
                self._is_reviewing = True
            case "thread_rolled_back" if self._prompt_ids and (turns := count(event.get("num_turns"))):
                yield from self._end_step()
                yield Rewind(self._prompt_ids[-turns:][0], before=True)
                del self._prompt_ids[-turns:]
            case "token_count" if info := mapping(event.get("info")):
                self._count(info)
            case "agent_reasoning" if thought := text(event.get("text")):
                self._thoughts.append(thought)
            case _ if "last_agent_message" in event:
                yield Gap("unreadable_content")
        call_id = text(item.get("call_id")) or text(item.get("id"))
        if item.get("status") in ("failed", "declined"):
            self._failed_calls.add(call_id)
        addressed = items(item.get("receiver_thread_ids")) if item.get("tool") in ("spawn_agent", "send_input") else []
        self._note_callers([*addressed, item.get("agent_thread_id"), item.get("new_thread_id")], call_id)

    def _note_callers(self, thread_ids: list[Any], call_id: str | None) -> None:
        for thread_id in filter(None, map(text, thread_ids)):
            # A sub-agent may also write to its parent or to another sub-agent.
            call = next((call for call in self._step.output if call.get("call_id") == call_id), {})
            is_child = call.get("name") == "spawn_agent" or self._is_parent_of(thread_id)
            if call_id and call and is_child and not self._origin:
                self.callers.setdefault(thread_id, call_id)

    def _is_parent_of(self, thread_id: str) -> bool:
        return any(other.parent_id == self._meta["id"] for other in self._rollouts.of_thread.get(thread_id, ()))

    def _count(self, info: Record) -> None:
        """Takes a call's token counts.

        Codex repeats them when rate limits change, so only a new total is a new call.
        """
        totals, last = info.get("total_token_usage"), mapping(info.get("last_token_usage"))
        is_new, self._totals = totals is None or totals != self._totals, totals
        if is_new and not self._has_usage_records and (last.get("input_tokens") or last.get("output_tokens")):
            if self._step.output and self._step.usage is None:
                self._step.usage, self._step.is_complete = last, True
            else:
                self._early_usage = last

    def _item(self, item: Record, time: Any) -> Iterator[Event]:
        if not item:
            yield Gap("unreadable_content")
        for message in _messages([item]):
            if message.role == "tool":
                self._result(message, time)
            elif message.role == "assistant" and not self._is_reviewing:
                if self._step.is_complete or self._step.results:
                    yield from self._end_step()
                if not self._step.output:
                    self._step.usage, self._early_usage = self._early_usage, None
                self._step.output.append(_unlabelled(item))
                self._step.thoughts += self._thoughts
                self._step.time, self._thoughts = time, []
            else:
                yield from self._end_step()
                request = _request(item)
                is_task = item.get("type") == "agent_message" and codex_files.parent_of(self._meta)
                if (request is not None or is_task) and not (self._is_in_turn and self._has_prompt):
                    yield self._prompt([message], request, time)
                else:
                    yield Context(message, time)

    def _prompt(self, messages: list[Message], task: str | None, time: Any) -> Prompt:
        self._prompt_count += 1
        prompt_id = self._turn_id if self._is_in_turn and _UUID_7.match(self._turn_id or "") else None
        self._prompt_ids.append(prompt_id or f"{self._meta['id']}-{self._prompt_count}")
        self._has_prompt, self._is_after_copy = True, bool(self._origin)
        return Prompt(self._prompt_ids[-1], time, messages, task or None, is_copy=bool(self._origin))

    def _result(self, message: Message, time: Any) -> None:
        call_id, fields = message.tool_call_id, mapping(jsontext.parsed(message.text))
        self._note_callers([fields.get("agent_id")], call_id)
        exit_code = spellings.counts(mapping(fields.get("metadata")).get("exit_code"))
        failed = bool(message.is_error or call_id in self._failed_calls or exit_code or _FAILED.match(message.text))
        self._failed_calls.discard(call_id)
        self._step.results.append(Result(tool_result(call_id, message.content, failed=failed), time))

    def _compaction(self, payload: Record, time: Any) -> Iterator[Event]:
        step, summary = self._step, text(payload.get("message")) or ""
        said = openai_responses.read_output(step.output).text
        is_named = step.response_id and step.response_id == payload.get("compaction_response_id")
        step.is_aside = bool(is_named or (said and not step.results and summary.endswith(said)))
        yield from self._end_step()
        if self._early_usage:
            self._step, self._early_usage = _Step(usage=self._early_usage, time=time), None
            yield from self._end_step()
        history = _messages(objects(payload.get("replacement_history")))
        yield Compaction(history or [Message("user", [Text(summary)])], time)

    def _end_step(self) -> Iterator[Event]:
        step, self._step = self._step, _Step()
        is_aside = step.is_aside or not step.output
        if (step.output or step.usage) and not (is_aside and self._origin):
            if self._is_after_copy and not self._origin:
                yield self._prompt([], None, step.time)
            if step.thoughts and all(item.get("type") != "reasoning" for item in step.output):
                step.output.insert(0, {"type": "reasoning", "summary": [{"text": words} for words in step.thoughts]})
            message = openai_responses.read_output(step.output)
            reply = Reply(id=step.response_id, model=step.model, usage=_usage(step.usage or {}))
            if step.output:
                reply.choices, reply.finish_reasons = [message], ["tool_calls" if message.tool_calls else None]
            provider = text(self._meta.get("model_provider"))
            yield Call(reply=reply, time=step.time, request_model=self._model, provider=provider, is_aside=is_aside)
        yield from step.results


def _unlabelled(item: Record) -> Record:
    return {key: value for key, value in item.items() if key != _LABELS}


def _messages(given: list[Record]) -> list[Message]:
    return openai_responses.read_messages([_unlabelled(item) for item in given if item.get("type") != "ghost_snapshot"])


def _request(item: Record) -> str | None:
    """What the person typed, if this item is theirs. Empty if they sent only files."""
    if item.get("role") != "user":
        return None
    content, labels = item.get("content"), items(mapping(item.get(_LABELS)).get("content_item_kinds"))
    typed = []
    for index, part in enumerate([{"text": content}] if isinstance(content, str) else objects(content)):
        words, label = text(part.get("text")) or "", str(labels[index]) if index < len(labels) else "unknown"
        is_typed = not _INJECTED.match(words) if label == "unknown" else label.startswith("user.")
        if is_typed and not _AROUND_AN_IMAGE.fullmatch(words):
            typed.append(_REQUEST_HEADING.split(words, maxsplit=1)[-1])
    return "\n".join(filter(None, typed)) if typed else None


def _usage(given: Record) -> Usage:
    counts = spellings.counts(given)
    return Usage(
        input_tokens=count(counts.get("input_tokens")),
        output_tokens=count(counts.get("output_tokens")),
        cache_read_tokens=count(counts.get("cached_input_tokens")),
        cache_write_tokens=count(counts.get("cache_write_input_tokens")),
        reasoning_tokens=count(counts.get("reasoning_output_tokens")),
    )
