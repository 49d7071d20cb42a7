"""What follows from a redaction: the turn is no longer exact, and its token ids would still spell the text."""

from typing import Any

from otel_traj.redaction.marks import holds_mark

TOKEN_FIELDS = ("prompt_token_ids", "completion_token_ids", "logprobs")


def with_altered_turns(data: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    """`data`, which was `before` until it was redacted, and may have any shape."""
    turns = data.get("turns")
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return data
    in_tools = holds_mark([data.get("tools")])
    marked_threads: set[str] = set()
    marked_ids: set[str] = set()
    result = []
    for turn, earlier in zip(turns, before["turns"], strict=True):
        thread = str(turn.get("thread", "main"))
        messages, originals = _messages(turn), _messages(earlier)
        marked = [new is not old or holds_mark([new]) for new, old in zip(messages, originals, strict=True)]
        marked_ids |= {str(m.get("message_id")) for m, is_marked in zip(messages, marked, strict=True) if is_marked}
        if isinstance(prompt := turn.get("prompt_message_ids"), list):
            marked_threads.discard(thread)
            if not marked_ids.isdisjoint(map(str, prompt)):
                marked_threads.add(thread)
        # The results after the reply belong to the next prompt.
        replies = (at for at, m in enumerate(messages) if m.get("role") == "assistant" and not m.get("context"))
        seen = marked[: next(replies, len(messages)) + 1]
        if in_tools or thread in marked_threads or any(seen) or holds_mark([turn.get("other_choices")]):
            turn = {key: value for key, value in turn.items() if key not in TOKEN_FIELDS}
            if turn.get("fidelity", "exact") == "exact":
                turn["fidelity"] = "altered"
        if any(marked):
            marked_threads.add(thread)
        result.append(turn)
    if result == turns:
        return data
    metadata = data.get("metadata")
    if isinstance(metadata, dict) and isinstance(gaps := metadata.get("gaps"), list) and "altered_content" not in gaps:
        data = data | {"metadata": metadata | {"gaps": sorted([*gaps, "altered_content"], key=str)}}
    return data | {"turns": result}


def _messages(turn: dict[str, Any]) -> list[dict[str, Any]]:
    messages = turn.get("messages")
    return [message for message in messages if isinstance(message, dict)] if isinstance(messages, list) else []
