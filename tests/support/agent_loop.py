"""A hand-written agent loop, and a scripted model that drives it."""

from otel_traj.document import read_data
from otel_traj.pipeline import convert_spans
from support.llm_openai import reply, tool_call


def calling(call_id, name="look", arguments="{}"):
    return reply(tool_calls=[tool_call(call_id, name, arguments)])


def two_tools_then_done(call_id):
    """Every rollout gets the same replies, ids included."""

    def answer(request):
        results = sum(message["role"] == "tool" for message in request.json["messages"])
        return (calling(call_id) if results < 2 else reply("Done."))(request)

    return answer


class Conversation:
    def __init__(self, question="Go."):
        self.messages = [{"role": "user", "content": question}]

    def ask(self, client, **options):
        return client.chat.completions.create(model="m", messages=self.messages, **options)

    def hear(self, completion):
        """Returns the reply's tool calls."""
        message = completion.choices[0].message
        self.messages.append(message.model_dump(exclude_none=True))
        return message.tool_calls or []

    def answer(self, call, result):
        self.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    def step(self, client, act=lambda: "seen"):
        calls = self.hear(self.ask(client))
        for call in calls:
            self.answer(call, act())
        return calls

    def finish(self, client, act=lambda: "seen"):
        while self.step(client, act):
            pass
        return self.messages[-1]["content"]


def documents(captured):
    return [read_data(trajectory.data) for trajectory in convert_spans(captured.spans)]


def outline(data):
    """The status, the gaps, and for each turn its thread, its texts and whether each of its tools was inferred."""
    turns = [
        (turn.thread, [message.text for message in turn.messages], [ran.inferred for ran in turn.tool_runs])
        for turn in data.turns
    ]
    return data.metadata.status, data.metadata.gaps, turns
