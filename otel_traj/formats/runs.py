"""What the readers and writers of whole runs share."""

from otel_traj.document import Data, Message, ToolCall, Trajectory, Turn, prompts, read_data
from otel_traj.errors import InvalidInputError

# A turn, and the index of one of its reply's tool calls.
Ask = tuple[int, int]


def standard_data(trajectory: Trajectory) -> Data:
    data = read_data(trajectory.data)
    if data is None or not data.turns:
        raise InvalidInputError("its data has no turns in the standard form")
    return data


def whole_prompts(data: Data) -> list[list[Message]]:
    try:
        return [prompt for _, prompt in prompts(data)]
    except KeyError:
        raise InvalidInputError("a prompt names a message that the run does not hold") from None


def around_reply(turn: Turn) -> tuple[list[Message], Message | None, list[Message]]:
    """The messages that were new to the call, its reply, and what followed."""
    for index, message in enumerate(turn.messages):
        if message.role == "assistant" and not message.context:
            return turn.messages[:index], message, turn.messages[index + 1 :]
    return turn.messages, None, []


def call_index(calls: list[ToolCall], answered: set[int], call_id: str | None, name: str | None = None) -> int | None:
    """The call that a result answers, noted in `answered`. By id, else by name, else by position."""
    waiting = [index for index in range(len(calls)) if index not in answered]
    if call_id:
        waiting = [i for i in waiting if calls[i].id == call_id] or [i for i in waiting if not calls[i].id]
    found = next((index for index in waiting if calls[index].function.name == name), next(iter(waiting), None))
    if found is not None:
        answered.add(found)
    return found


def thread_origins(turns: list[Turn]) -> dict[str, Ask | None]:
    """Each thread, with the tool call that began it. Ids can repeat, so that is the latest with its id."""
    origins: dict[str, Ask | None] = {}
    asks: dict[str | None, Ask] = {}
    for number, turn in enumerate(turns):
        origins.setdefault(turn.thread, asks.get(turn.parent_tool_call_id) if turn.thread != "main" else None)
        if reply := around_reply(turn)[1]:
            asks |= {call.id: (number, index) for index, call in enumerate(reply.tool_calls) if call.id}
    return origins


def first_request(messages: list[Message]) -> str | None:
    """What the user last said before the first reply. Where all of that is history, how the history began."""
    said = [m for m in around_reply(Turn(messages=messages))[0] if m.role == "user" and m.text and not m.sent_as]
    return next((message.text for message in [*(m for m in reversed(said) if not m.context), *said]), None)
