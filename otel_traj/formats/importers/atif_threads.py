"""The steps of one agent as the turns of one thread."""

import re
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from otel_traj.document import Message, Other, Part, Role, Turn
from otel_traj.document.transcript import pair
from otel_traj.errors import InvalidInputError
from otel_traj.formats import atif_fields
from otel_traj.formats.atif_fields import Object, an_object, extra, flag, known, objects, ours, typed
from otel_traj.formats.files import spellings

_ROLES: dict[str, Role] = {"system": "system", "user": "user", "agent": "assistant", "assistant": "assistant"}
_SUMMARISING = re.compile("summari[sz]|compact", re.IGNORECASE)


class Thread:
    """`new_id` gives a message its id, given the one that it asks for."""

    def __init__(self, name: str, parent_call_id: str | None, new_id: Callable[[str | None], str]) -> None:
        self.name, self.parent_call_id, self._new_id = name, parent_call_id, new_id
        self.turns: list[Turn] = []
        # Messages that no turn holds yet.
        self.waiting: list[Message] = []
        # The messages of the first file, without its continuations.
        self.first_segment: list[Message] | None = None
        self._stored: list[Message] = []
        self._by_id: dict[str | None, Message] = {}
        # From a rewrite of the history up to the next reply: the ids of the new prompt.
        self._prompt: list[str] | None = None
        # True while the file does not say what the model is shown.
        self._unsure = False

    def rewrite(self) -> None:
        self.close()
        self._prompt, self._unsure = [], True

    def end_segment(self) -> None:
        self.first_segment = self.first_segment or list(self._stored)

    def close(self) -> None:
        """What no later call was shown stays with the last turn."""
        if self.turns:
            self.turns[-1].messages += self.waiting
            self.waiting = []

    def add(self, step: Object, agent: Object) -> tuple[Turn | None, list[tuple[Object, str | None]]]:
        """The step's turn if it is a model call, and its references to sub-agents, each with its call's id."""
        role = _ROLES.get(str(step.get("source")).strip().lower())
        if role is None:
            raise InvalidInputError(f"source is {step.get('source')!r:.60}. Write system, user or agent.")
        copied, own = flag(step.get("is_copied_context")), ours(step)
        # Our export marks a fork's replayed turn so for other readers, which must not train on it.
        copied = copied and not an_object(own.get("turn"), "extra.otel_traj.turn").get("replayed")
        observation = step.get("observation")
        results = objects(observation.get("results") if isinstance(observation, dict) else observation, "observation")
        call_count = spellings.count(step.get("llm_call_count"), "llm_call_count")
        calls = objects(step.get("tool_calls") or own.get("tool_calls"), "tool_calls")
        message = _message(role, step, step.get("message"), step.get("reasoning_content"))
        message = replace(
            message,
            tool_calls=[atif_fields.read_call(call) for call in calls],
            timestamp=spellings.time(step.get("timestamp"), "timestamp"),
            # No model wrote what a step without a model call says.
            context=copied or (role == "assistant" and call_count == 0),
        )
        turn = None
        if role == "assistant" and not message.context:
            turn = self._begin(_turn(step, agent, message.timestamp), call_count)
            turn.messages += [] if own.get("no_reply") else [self._store(message)]
        elif role == "system" and not copied and self._is_boundary(step, message, results):
            if message.content and not own.get("marker"):
                self._show(message, copied=False)
            self.rewrite()
            self._unsure = not own.get("marker")
        elif message.content or role != "system" or not results:
            self._show(message, copied)
        return turn, self._add_results(results, message, turn, copied)

    def _is_boundary(self, step: Object, message: Message, results: list[Object]) -> bool:
        if management := an_object(extra(step).get("context_management"), "context_management"):
            return str(management.get("boundary")).lower() in ("replace", "truncate")
        # Before v1.7, only its words and its sub-agents marked a summarisation.
        has_subagents = any(result.get("subagent_trajectory_ref") for result in results)
        return bool(self.turns and has_subagents and _SUMMARISING.search(message.text))

    def _begin(self, turn: Turn, call_count: int | None) -> Turn:
        turn.messages, self.waiting = self.waiting, []
        turn.thread, turn.parent_tool_call_id = self.name, turn.parent_tool_call_id or self.parent_call_id
        if self._prompt is not None:
            turn.history_rewritten, turn.prompt_message_ids, self._prompt = True, self._prompt, None
        if self._unsure or (call_count or 0) > 1:
            turn.fidelity = "reconstructed"
        self.turns.append(turn)
        return turn

    def _add_results(
        self, results: list[Object], asker: Message, turn: Turn | None, copied: bool
    ) -> list[tuple[Object, str | None]]:
        ids = [spellings.label(result.get("source_call_id"), "source_call_id") for result in results]
        indexes = pair(asker.tool_calls, [(given, None) for given in ids])
        references: list[tuple[Object, str | None]] = []
        observations = []
        for number, result in enumerate(results):
            own = ours(result)
            index = indexes[number]
            call_id = ids[number] or (None if index is None else asker.tool_calls[index].id)
            subagents = objects(result.get("subagent_trajectory_ref"), "subagent_trajectory_ref")
            references += [(subagent, call_id) for subagent in subagents if not copied]
            is_copy = flag(own.get("copied", copied))
            message = _message("tool", result, result.get("content"))
            message = replace(message, context=flag(own.get("copied", asker.context)))
            if own.get("no_result"):
                continue
            if not call_id and index is None and not own:
                # An agent without tool calls is shown its environment in the user's role.
                seen = replace(message, role="user", sent_as="observation", timestamp=asker.timestamp)
                observations += [seen] if seen.content else []
                continue
            if subagents and result.get("content") is None:
                message = replace(message, content=[Other("subagent_trajectory_ref", subagents)])
                self._unsure = True
            message = replace(
                message,
                tool_call_id=spellings.label(own.get("tool_call_id", call_id), "tool_call_id"),
                is_error=flag(extra(result).get("is_error")),
                timestamp=spellings.time(own.get("timestamp"), "timestamp"),
            )
            if turn:
                turn.messages.append(self._store(message))
            else:
                self._show(message, is_copy)
        for message in observations:
            self._show(message, copied)
        return references

    def _show(self, message: Message, copied: bool) -> None:
        """Add to the next prompt. After a rewrite, a copy names the message that it repeats."""
        original = None
        if self._prompt is not None and copied:
            original, self._unsure = self._original(message, self._prompt), False
        if original is None:
            self.waiting.append(original := self._store(message))
        if self._prompt is not None:
            self._prompt.append(str(original.message_id))

    def _original(self, copy: Message, used: list[str]) -> Message | None:
        if copy.message_id:
            return self._by_id.get(copy.message_id)
        alike = (message for message in self._stored if _said(message) == _said(copy))
        return next((message for message in alike if message.message_id not in used), None)

    def _store(self, message: Message) -> Message:
        stored = self._by_id[message.message_id] = replace(message, message_id=self._new_id(message.message_id))
        self._stored.append(stored)
        return stored


def _said(message: Message) -> tuple[Any, ...]:
    return message.role, message.content, message.tool_calls, message.tool_call_id


def _message(role: Role, holder: Object, content: Any, reasoning: Any = None) -> Message:
    own = ours(holder)
    parts = atif_fields.read_content(content, reasoning)
    if "content" in own:
        parts = typed(own["content"], list[Part], "extra.otel_traj.content")
    labels = {name: spellings.label(own.get(name), name) for name in ("name", "sent_as", "message_id")}
    return Message(role, parts, name=labels["name"], sent_as=labels["sent_as"], message_id=labels["message_id"])


def _turn(step: Object, agent: Object, time: str | None) -> Turn:
    metrics = an_object(step.get("metrics"), "metrics")
    more = extra(metrics)
    given = known(
        model=spellings.label(step.get("model_name"), "model_name"),
        input_tokens=spellings.count(metrics.get("prompt_tokens"), "prompt_tokens"),
        output_tokens=spellings.count(metrics.get("completion_tokens"), "completion_tokens"),
        cache_read_tokens=spellings.count(metrics.get("cached_tokens"), "cached_tokens"),
        prompt_token_ids=metrics.get("prompt_token_ids"),
        completion_token_ids=metrics.get("completion_token_ids"),
        logprobs=metrics.get("logprobs"),
    )
    if "turn_number" in (own := ours(step)):
        return typed(an_object(own.get("turn"), "extra.otel_traj.turn") | given, Turn, "the model call")
    implied = known(
        model=spellings.label(agent.get("model_name"), "model_name"),
        agent=spellings.label(agent.get("name"), "the agent's name"),
        start_time=time,
        cache_write_tokens=spellings.count(more.get("cache_creation_input_tokens"), "cache_creation_input_tokens"),
        reasoning_tokens=spellings.count(more.get("reasoning_tokens"), "reasoning_tokens"),
        settings=known(reasoning_effort=step.get("reasoning_effort")),
    )
    return typed(implied | given, Turn, "metrics")
