"""What shows that one run continues another: a run offers keys for how it ended, and needs those of its history.

Keys are stored, so a change to them needs a migration that queues every run for linking.
"""

import hashlib
import re
from typing import NamedTuple

from otel_traj import jsontext
from otel_traj.document.data import Data, Turn
from otel_traj.document.messages import Media, Message
from otel_traj.document.recalled import without_recalled
from otel_traj.document.transcript import Transcript

# Only the end of a history is compared, since chats trim its start.
_COMPARED_MESSAGES = 8
_COMPARED_REPLIES = 3
# Without what the user said, shorter replies could be anyone's.
_MIN_REPLIES_CHARS = 80
# A shorter request is a greeting, a number or a follow-up.
MIN_TOPIC_CHARS = 25
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)


class Keys(NamedTuple):
    offers: list[int]
    # The surest first.
    needs: list[int]
    # Set if the history is one exchange, which many people may have been shown: the hash of what was asked next.
    request: int | None


def keys_of(data: Data, organization_id: str, user_id: str | None) -> Keys:
    """No key is shared between organisations, between users, or between a user and nobody."""
    turns = _chat_turns(data)
    messages = [message for turn in turns for message in turn.messages]
    earlier, has_user = _said(earlier_messages(data)), bool(user_id)
    said, answer = _said(messages), Transcript(data).answer
    offers = [_key("response", turn.response_id) for turn in turns[-2:] if turn.response_id]
    if answer:
        # The answer may be that of a final-answer tool, or of several calls.
        whole = _said([*messages, answer])
        offers += [_messages_key(whole[-size:]) for size in range(2, _COMPARED_MESSAGES + 1)]
        offers += [_replies_key(_replies(whole)[-size:]) for size in range(1, _COMPARED_REPLIES + 1)]
    needs = [_key("response", turn.previous_response_id) for turn in turns[:1] if turn.previous_response_id]
    if is_held(data):
        offers.append(held := _key("conversation", data.metadata.conversation_id or ""))
        needs.append(held)
    if len(earlier) > 1:
        needs.append(_messages_key(earlier[-_COMPARED_MESSAGES:]))
    # A chat may keep the user's words in another form than it sent them, as one that adds retrieved text does.
    replies = _replies(earlier)[-_COMPARED_REPLIES:]
    if replies and (has_user or sum(map(len, replies)) >= _MIN_REPLIES_CHARS):
        needs.append(_replies_key(replies))
    is_common = len(replies) == 1 and answer and not has_user
    request = _key("request", *(text for _, text in said[len(earlier) :][:1])) if is_common else None
    owner = hashlib.sha256(jsontext.dumps([organization_id, user_id])).hexdigest()
    offers, needs = ([_key(owner, str(key)) for key in dict.fromkeys(keys)] for keys in (offers, needs))
    return Keys(offers, needs, request)


def repeats_request(data: Data, earlier: Data) -> bool:
    """Whether the last request in this run's history is one that `earlier` was asked, alone or within other text."""
    kept = ["".join(text.split()) for role, text in _said(earlier_messages(data)) if role == "user"][-1:]
    messages = (message for turn in earlier.turns for message in turn.messages if not message.context)
    asked = ["".join(text.split()) for each in messages if each.role == "user" for _, text in _said([each])]
    return all(any(text in other or other in text for other in asked) for text in kept)


def lacks_topic(data: Data) -> bool:
    """Whether the run goes on from a history that the provider kept, or of which it holds no telling request."""
    history = earlier_messages(data)
    is_follow_up = history or is_held(data) or any(turn.previous_response_id for turn in data.turns)
    return bool(is_follow_up) and not any(m.role == "user" and len(m.text) >= MIN_TOPIC_CHARS for m in history)


def is_held(data: Data) -> bool:
    """Whether the provider keeps the history under the id of the run's conversation."""
    is_partial = "no_earlier_history" in data.metadata.gaps and not any(t.previous_response_id for t in data.turns)
    return is_partial and bool(data.metadata.conversation_id)


def earlier_messages(data: Data) -> list[Message]:
    """The history with which the run began, up to its last reply."""
    messages = next((turn.split()[0] for turn in _chat_turns(data)), [])
    end = max((at + 1 for at, message in enumerate(messages) if message.role == "assistant"), default=0)
    return messages[:end]


def _chat_turns(data: Data) -> list[Turn]:
    """The thread that has the history. A call beside the chat, such as a guardrail's, may come before it."""
    main = [turn for turn in data.turns if turn.thread == "main"]
    for at, turn in enumerate(turns := main or data.turns):
        if turn.previous_response_id or any(message.role == "assistant" for message in turn.split()[0]):
            return [later for later in turns[at:] if later.thread == turn.thread]
    return turns


def _said(messages: list[Message]) -> list[tuple[str, str]]:
    """Roles and texts in turn, as a chat keeps them: with or without tool calls, thinking and outer spaces."""
    said: list[tuple[str, str]] = []
    for message in messages:
        if message.role == "user":
            text = without_recalled(message.text)
            text = text or " ".join(p.sha256 or p.uri or "" for p in message.content if isinstance(p, Media))
        elif message.role == "assistant" and not message.tool_calls:
            text = _THINKING.sub("", message.text)
        else:
            continue
        if text := text.strip():
            if said and said[-1][0] == message.role:
                said.pop()
            said.append((message.role, text))
    return said


def _replies(said: list[tuple[str, str]]) -> list[str]:
    return [text for role, text in said if role == "assistant"]


def _messages_key(said: list[tuple[str, str]]) -> int:
    return _key("messages", *(text for _, text in said))


def _replies_key(replies: list[str]) -> int:
    return _key("replies", *replies)


def _key(*texts: str) -> int:
    text = "\0".join("".join(text.split()) for text in texts)
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8], signed=True)
