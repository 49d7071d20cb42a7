"""The rule of thumb on how a run ended. It cannot tell whether the task was done well."""

from otel_traj.document import NATURAL_ENDINGS, Metadata, Outcome, Turn

LIMITS = {"max_tokens": "token", "max_steps": "step", "timeout": "time"}

# The stop reasons of a reply that the provider had not finished when it was last seen.
PENDING = ("queued", "in_progress")

_MANY_USER_MESSAGES = 4


def judge_outcome(metadata: Metadata, turns: list[Turn]) -> Outcome:
    status, stop_reason = metadata.status, metadata.stop_reason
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
    return _natural_end(metadata, turns)


def _natural_end(metadata: Metadata, turns: list[Turn]) -> Outcome:
    messages = [message for turn in turns for message in turn.messages if not message.context]
    results = [message for message in messages if message.role == "tool"]
    requests = sum(m.role == "user" and not m.context for turn in turns if turn.thread == "main" for m in turn.messages)
    nudges = []
    if metadata.stop_reason == "end_turn":
        nudges.append((0.05, "Model ended its turn"))
    if results:
        nudges.append((-0.05, "Last tool call failed") if results[-1].is_error else (0.05, "Tools were used"))
    if requests >= _MANY_USER_MESSAGES:
        # Long exchanges fail more often than short ones.
        nudges.append((-0.05, f"User wrote {requests} messages"))
    confidence = round(max(0.7, 0.7 + sum(change for change, _ in nudges)), 2)
    return Outcome("success", confidence, ["Run completed", *(reason for _, reason in nudges)])
