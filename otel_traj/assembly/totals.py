"""What follows from a run's turns alone."""

from collections.abc import Iterable

from msgspec.structs import replace

from otel_traj.assembly.recalled import without_recalled
from otel_traj.document import Metadata, Turn


def with_totals(metadata: Metadata, turns: list[Turn]) -> Metadata:
    own = [message for turn in turns for message in turn.messages if not message.context]
    tools_used = {call.function.name for message in own for call in message.tool_calls}
    tools_used |= {tool_run.name for turn in turns for tool_run in turn.tool_runs}
    input_tokens = _total(turn.input_tokens for turn in turns)
    output_tokens = _total(turn.output_tokens for turn in turns)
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
        total_tokens=_total([input_tokens, output_tokens]),
    )


def user_request(turns: list[Turn]) -> str | None:
    """What the user last said before the run's first reply."""
    for turn in sorted(turns, key=lambda turn: turn.thread != "main"):
        if said := [m.text for m in turn.messages if m.role == "user" and without_recalled(m.text)]:
            return said[-1]
    return None


def _total(counts: Iterable[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
