"""Vendor-free facts read from telemetry: what dialects produce, the store stages and assembly consumes.

Staged observations outlive an upgrade, so add fields with defaults and never rename one.
"""

from typing import Any, Literal

from msgspec import Struct, field

from otel_traj.document import Billing, Failure, Feedback, Message, ToolDefinition

# Values of ModelCall.authority.
PROVIDER_SDK = 1
SAW_THE_WIRE = 2

# The process that began a run numbers its spans in the first block, and each other one in a block of its own.
SEQUENCE_BLOCK = SEQUENCE_BLOCKS = 2**20


# Of a run: its "start" or its "end". Of a step: its "start", or its "request" with the whole prompt or its "response",
# which name no step and follow its start under the same parent. Calls under an "aside" belong to no step.
HostedPart = Literal["start", "end", "request", "response", "aside"]


class Hosted(Struct, kw_only=True, omit_defaults=True):
    """Marks an observation as one route's partial report on a run of Letta's V1 server."""

    source: Literal["server", "history", "client"]
    run_id: str | None = None
    step_id: str | None = None
    agent_id: str | None = None
    part: HostedPart | None = None
    # The run ended to wait for its caller's answer to some tool calls.
    paused: bool = False
    # The tool calls of a paused run that this one answers.
    resumes: list[str] = field(default_factory=list)
    started_runs: list[str] = field(default_factory=list)
    # Set by assembly on the run that it makes of the reports: the runs and traces that went into it.
    run_ids: list[str] = field(default_factory=list)
    trace_ids: list[str] = field(default_factory=list)


# The user's "prompt"; a "tool"; or a "call" with its usage, its "request", its "reply" or its "text".
PieceKind = Literal["prompt", "request", "call", "reply", "text", "tool"]


class Piece(Struct, kw_only=True, omit_defaults=True):
    """Marks an observation as one of the spans and log records from which assembly makes a coding agent's run."""

    kind: PieceKind
    is_span: bool = False
    # A hash. Each prompt in a group begins a run. Without one, the piece is in the group of its trace's other pieces.
    group: str | None = None
    # None in the main agent.
    thread: str | None = None
    # A call beside the conversation, such as a router's or one for a title.
    is_aside: bool = False
    request_id: str | None = None


class RunLabels(Struct, kw_only=True, omit_defaults=True):
    """What a span repeats of the run around it, whose own span comes last or never."""

    agent_id: str | None = None
    conversation_id: str | None = None
    nested_user_id: str | None = None
    task: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)


class PlaybookUse(Struct, kw_only=True, omit_defaults=True):
    """The version of a playbook that a run was given. Without `agent_id`, the playbook is that of the run's agent."""

    version: int
    agent_id: str | None = None
    trial: str | None = None
    unit: str | None = None


class Node(Struct, kw_only=True, omit_defaults=True, tag_field="kind"):
    """A place in the span tree. Ids are lower-case hex."""

    trace_id: str
    span_id: str
    parent_id: str | None = None
    parent_is_remote: bool = False
    start_ns: int
    end_ns: int
    service: str | None = None
    error: Failure | None = None
    cancelled: bool = False
    # The run that the producer says this belongs to. An inferred one yields to an enclosing agent span.
    run_id: str | None = None
    run_is_inferred: bool = False
    agent_name: str | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    # What a call's request says. It counts where neither the span nor one above it names any.
    request_conversation_id: str | None = None
    request_user_id: str | None = None
    gaps: list[str] = field(default_factory=list)
    # Its number, from 1, in the order in which the spans of its run ended. Without a run id, those of its trace.
    sequence: int | None = None
    hosted: Hosted | None = None
    part_of: Piece | None = None
    run_labels: RunLabels | None = None
    playbook: PlaybookUse | None = None
    # This is a second report on the trajectory of that id, as the spans of an export are.
    copy_of_id: str | None = None


class Link(Node, kw_only=True, tag="link"):
    """Any other span. It only holds the tree together."""


class Run(Node, kw_only=True, tag="run"):
    """An agent or workflow at work. With a `run_id` it is that run's own span, or if `nested` a sub-agent in it."""

    run_type: Literal["agent", "workflow"] = "agent"
    nested: bool = False
    # Though nested, it is a sub-agent only if its caller goes on afterwards or it runs beside others.
    takes_over: bool = False
    # It is a sub-agent even if the run around it makes no model call.
    never_main: bool = False
    agent_id: str | None = None
    task: str | None = None
    group: str | None = None
    stop_reason: str | None = None
    tags: list[str] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    # The prompt of its last call, where that failed and the call's own span may not hold it.
    last_input: list[Message] | None = None


class ModelCall(Node, kw_only=True, tag="call"):
    """One request to a model. `input` and `output` are None where the telemetry does not hold them."""

    scope: str = ""
    span_name: str = ""
    provider: str | None = None
    request_model: str | None = None
    response_model: str | None = None
    response_id: str | None = None
    # The provider kept the history up to this response, and `input` holds only what follows it.
    previous_response_id: str | None = None
    # What a call that continues this one inherits besides the conversation: "system" for the system message that
    # opens `input`, and "tools". None if the telemetry does not say.
    carried_over: list[str] | None = None
    # For each id by which a later prompt may refer to an item of `output`, the item's positions among the
    # content parts followed by the tool calls.
    output_items: dict[str, list[int]] | None = None
    # The provider added to `input` from a conversation, a template or a cache that it keeps.
    input_is_partial: bool = False
    input: list[Message] | None = None
    output: Message | None = None
    other_choices: list[Message] = field(default_factory=list)
    # What was said after the reply and its results, but never sent to a model.
    unsent: list[Message] = field(default_factory=list)
    tools: list[ToolDefinition] | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    stop_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    billing: Billing | None = None
    prompt_token_ids: list[int] | None = None
    completion_token_ids: list[int] | None = None
    logprobs: list[float | None] | None = None
    reply_outline: str | None = None
    # Above 0, this repeats a request that had just failed.
    resend_count: int = 0
    # The producer retries without saying so: this repeats a failed sibling if its request is the same.
    may_be_resent: bool = False
    # Where several spans describe one call, the highest is believed.
    authority: int = 0
    # The content was cut or redacted.
    altered: bool = False
    # A dialect put the prompt or the reply in a plainer form than the model's. Nothing that matters is missing.
    restated: bool = False
    # The producer is known to leave things out of `input`, so a difference is no sign of a rewritten history.
    input_is_lossy: bool = False
    # This only records the end of a stream, whose request is an earlier sibling span.
    closes_stream: bool = False
    # Of an erased call: the hashes by which another instrumentation's span of it is still recognised.
    duplicate_marks: list[str] | None = None
    # As in `Metadata` and `Turn`.
    fork_of: str | None = None
    replayed: bool = False


class CallDetail(ModelCall, kw_only=True, tag="detail"):
    """What a log record says about the call with the same ids. It fills that call's gaps, and never makes a call."""

    # Set if `input` is only a piece of the prompt. Pieces are ordered by time, and at equal times by this.
    piece: int | None = None


class ToolExecution(Node, kw_only=True, tag="tool"):
    name: str | None = None
    call_id: str | None = None
    arguments: str | None = None
    result: str | None = None
    result_type: str | None = None
    inferred: bool = False


class Evaluation(Node, kw_only=True, tag="evaluation"):
    """A reward, a metric or feedback, given at `end_ns` to the run that its ids name."""

    value: float
    metric: str | None = None
    # The name of an evaluator that the user did not choose as the source of rewards. Its score is the reward only of
    # a run with no other reward or evaluator.
    evaluator: str | None = None
    response_id: str | None = None
    # With this it only adds to the run's list of feedback. The reward and the metric are observations of their own.
    feedback: Feedback | None = None

    @property
    def is_direct(self) -> bool:
        """The store needs no other spans to find its run, and so never stages it."""
        return bool(self.conversation_id or (self.feedback and (self.run_id or self.response_id)))


Observation = Link | Run | ModelCall | CallDetail | ToolExecution | Evaluation
