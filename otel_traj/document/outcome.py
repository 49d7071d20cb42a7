"""What follows from a run's turns alone: its totals, gaps and task, and a rule of thumb on how it ended."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, takewhile

from msgspec.structs import replace

from otel_traj.document.data import Metadata, Outcome, ToolDefinition, Turn
from otel_traj.document.endings import final_call
from otel_traj.document.failures import error_of
from otel_traj.document.messages import NATURAL_ENDINGS, Message
from otel_traj.document.recalled import without_recalled
from otel_traj.document.transcript import Transcript

LIMITS = {"max_tokens": "token", "max_steps": "step", "timeout": "time"}

# The stop reasons of a reply that the provider had not finished when it was last seen.
PENDING = ("queued", "in_progress")

_MANY_USER_MESSAGES = 4
# The tags in which coding agents add to the user's message, such as <system-reminder> and <session_context>.
_INJECTED = r"[a-z]{1,30}[-_](?:reminder|context)|environment_details|current_datetime"
_CLOSING_CHARS = 100
_INJECTED_OPENING = re.compile(rf"\s*<({_INJECTED})>")
_INJECTED_CLOSING = re.compile(rf"</({_INJECTED})>\s*\Z")


def with_totals(metadata: Metadata, transcript: Transcript) -> Metadata:
    turns, tools_used = transcript.data.turns, {use.name for use in transcript.uses}
    input_tokens = total(turn.input_tokens for turn in turns if not turn.replayed)
    output_tokens = total(turn.output_tokens for turn in turns if not turn.replayed)
    # A failed call knows only the name that was asked for, which is another name of the same model.
    reported = {turn.request_model for turn in turns if turn.model != turn.request_model}
    models = {turn.model for turn in turns if turn.model and not (turn.error and turn.model in reported)}
    return replace(
        metadata,
        step_count=len(turns),
        message_count=sum(len(turn.messages) for turn in turns),
        tools_used=sorted(tools_used - {""}),
        models=sorted(models),
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        total_tokens=total([input_tokens, output_tokens]),
    )


def total(counts: Iterable[int | None]) -> int | None:
    """The sum of what is known, or None if nothing is."""
    known = [count for count in counts if count is not None]
    return sum(known) if known else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of what is known, or None if nothing is."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def gaps_in(turns: list[Turn], tools: Sequence[ToolDefinition]) -> Iterator[str]:
    """The gaps that show in the turns themselves, whether spans or a file made them."""
    threads: dict[str, list[Turn]] = defaultdict(list)
    for turn in turns:
        threads[turn.thread].append(turn)
    for its_turns in threads.values():
        # Nothing needs to answer a final answer.
        final = its_turns[-1] if final_call(its_turns, tools) else None
        for turn in its_turns:
            if not turn.error and (turn.input_tokens is None or turn.output_tokens is None):
                yield "no_usage"
            if turn is not final and lacks_results(turn):
                yield "no_tool_result"


def lacks_results(turn: Turn) -> bool:
    _, reply, after = turn.split()
    return reply is not None and sum(message.role == "tool" for message in after) < len(reply.tool_calls)


def user_request(turns: list[Turn]) -> str | None:
    """What the user last said before the run's first reply, without recalled text or injected context."""
    turns = sorted(turns, key=lambda turn: turn.thread != "main")
    leading = list(takewhile(lambda turn: turn.tool_indexes == [], turns))
    if 0 < len(leading) < len(turns) and (asked := _said_in(agent := turns[len(leading)])):
        is_new = agent.thread == "main" and agent.history_rewritten
        if is_new and all(_is_side_call(turn, asked) for turn in leading):
            return asked
    return next(filter(None, map(_said_in, turns)), None)


def _said_in(turn: Turn) -> str | None:
    messages = [message for message in reversed(turn.messages) if message.role == "user"]
    texts = chain(map(typed_text, messages), (message.text for message in messages))
    return next(filter(None, map(without_recalled, texts)), None)


def _is_side_call(turn: Turn, request: str) -> bool:
    """A probe of one token, or a call that quotes the agent's request, as for a title. A planner's reply holds it."""
    if turn.settings.get("max_tokens") == 1:
        return True
    said, reply = _said_in(turn) or "", turn.reply.text if turn.reply else ""
    return request in said and request not in reply


def typed_text(message: Message) -> str:
    """A user's message without the blocks that a program has put before and after it."""
    text = message.text
    start, end = 0, len(text)
    while (found := _INJECTED_OPENING.match(text, start)) and (at := text.find(tag := f"</{found[1]}>", start)) >= 0:
        start = at + len(tag)
    while found := _INJECTED_CLOSING.search(text, max(start, end - _CLOSING_CHARS), end):
        if (at := text.rfind(f"<{found[1]}>", start, end)) < 0:
            break
        end = at
    return text if (start, end) == (0, len(text)) else text[start:end].strip()


def judge_outcome(metadata: Metadata, transcript: Transcript, *, flags_only: bool = False) -> Outcome:
    """With `flags_only`, only native calls count, and one has failed only if the producer said so."""
    status, stop_reason, turns = metadata.status, metadata.stop_reason, transcript.data.turns
    if status in ("running", "incomplete"):
        return Outcome("unknown", 0.5, ["Run is still going" if status == "running" else "Run's end was never seen"])
    if stop_reason in LIMITS:
        return Outcome("partial_success", 0.5, [f"Run stopped at its {LIMITS[stop_reason]} limit"])
    if status == "cancelled":
        return Outcome("failure", 0.8, ["Run was cancelled"])
    if status == "failed":
        last_call_failed = bool(turns and turns[-1].error)
        return Outcome("failure", 0.9, ["Last model call failed" if last_call_failed else "Run ended in an error"])
    # A framework may report a normal end although the model's last reply was cut.
    last_reply = next((turn.stop_reason for turn in reversed(turns) if turn.thread == "main"), None)
    for reason in (stop_reason, last_reply):
        if reason not in NATURAL_ENDINGS:
            return Outcome("unknown", 0.5, [f"Run stopped for another reason: {reason}"])
    return _natural_end(metadata, transcript, flags_only)


def _natural_end(metadata: Metadata, transcript: Transcript, flags_only: bool) -> Outcome:
    turns = transcript.data.turns
    messages = [message for turn in turns for message in turn.messages if not message.context]
    results = [message for message in messages if message.role == "tool"]
    requests = sum(m.role == "user" and not m.context for turn in turns if turn.thread == "main" for m in turn.messages)
    if not flags_only and transcript.has_text_calls:
        results, requests = [use.result for use in transcript.uses if use.result], len(transcript.requests)
    nudges = []
    if metadata.stop_reason == "end_turn":
        nudges.append((0.05, "Model ended its turn"))
    if results:
        failed = results[-1].is_error if flags_only else error_of(results[-1]) is not None
        nudges.append((-0.05, "Last tool call failed") if failed else (0.05, "Tools were used"))
    if requests >= _MANY_USER_MESSAGES:
        # Long exchanges fail more often than short ones.
        nudges.append((-0.05, f"User wrote {requests} messages"))
    confidence = round(max(0.7, 0.7 + sum(change for change, _ in nudges)), 2)
    return Outcome("success", confidence, ["Run completed", *(reason for _, reason in nudges)])
