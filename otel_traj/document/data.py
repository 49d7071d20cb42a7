"""The `data` of a trajectory: what happened in one run. Unknown values are null."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType, field

from otel_traj.document.messages import Message

SCHEMA_VERSION = 1

Status = Literal["running", "completed", "failed", "cancelled", "incomplete"]
OutcomeType = Literal["success", "partial_success", "failure", "unknown"]
Fidelity = Literal["exact", "altered", "reconstructed"]

# Every code in `Metadata.gaps`, with its wording for people.
GAPS = {
    "no_content": "The messages of a model call were not recorded. Content capture is probably off.",
    "no_input": "The prompt of a model call was not recorded.",
    "no_output": "The reply of a model call was not recorded.",
    "no_usage": "A model call reported no token counts, so the totals leave it out and the cost is unknown.",
    "no_tool_result": "The result of a tool call was not recorded.",
    "no_earlier_history": "The run lacks part of a prompt, such as history that the provider or earlier runs hold.",
    "no_subagent": "The file of a sub-agent was not found on import.",
    "no_root": "The span that ends the run has not arrived.",
    "no_final_reply": "The run broke off before a final reply.",
    "dropped_attributes": "The producer dropped attributes beyond its limit.",
    "dropped_spans": "Some spans were lost on the way, or were beyond the limit on a trace.",
    "altered_content": "Some content was cut or redacted.",
    "unreadable_content": "Some content could not be parsed.",
    "uploaded_content": "Some content is stored elsewhere, and only a reference arrived.",
    "unknown_message": "A Letta message had a type that could not be read.",
    "unreadable_span": "The attributes of a span could not be read.",
}


class Failure(Struct, frozen=True):
    """Why a call or a run failed."""

    type: str | None = None
    message: str | None = None

    @property
    def text(self) -> str:
        """Empty if no reason was recorded."""
        return ": ".join(filter(None, [self.type, self.message]))


class ToolDefinition(Struct, frozen=True, omit_defaults=True):
    """A tool that the model was offered. `options` holds the provider's further keys, such as `strict`."""

    name: str
    type: str
    description: str | None = None
    parameters: Any = None
    options: dict[str, Any] = field(default_factory=dict)


class Returned(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a `@tool` function gave its caller: a value of the class `type`, or with `raised` an exception.

    `text` and `arguments` are left out where the call and its result hold the same.
    """

    type: str
    raised: bool = False
    text: str | None = None
    arguments: str | None = None


class ToolRun(Struct, kw_only=True):
    """When a tool call ran. `inferred` times are only the gap between two model calls."""

    tool_call_id: str | None = None
    name: str
    start_time: str | None = None
    duration_ns: int | None = None
    inferred: bool = False
    # What the tool's span said, only where no native call and result hold it.
    arguments: str | UnsetType = UNSET
    result: str | UnsetType = UNSET
    error: Failure | UnsetType = UNSET
    returned: Returned | UnsetType = UNSET


class Iteration(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One of several times that a model ran within a call, such as a `compaction`.

    Without `model`, the turn's, except for an `image_generation`.
    """

    type: str
    model: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None
    input_image_tokens: int | None = None
    cache_image_read_tokens: int | None = None
    output_image_tokens: int | None = None
    billed: bool = True


class Billing(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What else decides a call's price. Tokens here are among the turn's, and what does not apply is left out."""

    service_tier: str | None = None
    speed: str | None = None
    # The model answered from this machine or its network, so no list price applies.
    private_host: bool = False
    iterations: list[Iteration] | None = None
    # The counts have the names of genai-prices' units.
    cache_write_1h_tokens: int | None = None
    input_audio_tokens: int | None = None
    input_image_tokens: int | None = None
    input_video_tokens: int | None = None
    cache_audio_read_tokens: int | None = None
    cache_image_read_tokens: int | None = None
    cache_video_read_tokens: int | None = None
    output_audio_tokens: int | None = None
    output_image_tokens: int | None = None
    output_video_tokens: int | None = None
    web_searches: int | None = None
    storage_searches: int | None = None


class Turn(Struct, kw_only=True):
    """One model call: the messages that were new to it, its reply, then the results of the tools it called."""

    step_id: str | None = None
    model: str | None = None
    request_model: str | None = None
    provider: str | None = None
    response_id: str | None = None
    start_time: str | None = None
    end_time: str | None = None
    duration_ns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    stop_reason: str | None = None
    agent: str | None = None
    thread: str = "main"
    parent_tool_call_id: str | None = None
    error: Failure | None = None
    attempts: int = 1
    fidelity: Fidelity = "exact"
    settings: dict[str, Any] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    tool_runs: list[ToolRun] = field(default_factory=list)
    history_rewritten: bool = False
    # The fields below are left out unless they apply.
    # The response of another run that this call continues.
    previous_response_id: str | UnsetType = UNSET
    prompt_message_ids: list[str] | UnsetType = UNSET
    replayed_without: dict[str, list[str]] | UnsetType = UNSET
    tool_indexes: list[int] | UnsetType = UNSET
    other_choices: list[Message] | UnsetType = UNSET
    prompt_token_ids: list[int] | UnsetType = UNSET
    completion_token_ids: list[int] | UnsetType = UNSET
    logprobs: list[float | None] | UnsetType = UNSET
    billing: Billing | UnsetType = UNSET
    # The `@tool` calls that no reply asked for, since the turn before. The last turn also has those after it.
    unasked_tool_runs: list[ToolRun] | UnsetType = UNSET
    # In a fork: the call was answered from the origin's record, and no model was asked.
    replayed: bool | UnsetType = UNSET
    # The reply's body as JSON text, with references in place of what the messages hold. See `providers.outlines`.
    reply_outline: str | UnsetType = UNSET

    @property
    def reply(self) -> Message | None:
        return self.split()[1]

    def split(self) -> tuple[list[Message], Message | None, list[Message]]:
        """The messages that were new to the call, its reply, and what followed."""
        for index, message in enumerate(self.messages):
            if message.role == "assistant" and not message.context:
                return self.messages[:index], message, self.messages[index + 1 :]
        return self.messages, None, []


class Metadata(Struct, kw_only=True):
    """The run as a whole. Totals add what is known; `gaps` names what the telemetry lacked."""

    start_time: str | None = None
    end_time: str | None = None
    duration_ns: int | None = None
    status: Status = "completed"
    stop_reason: str | None = None
    step_count: int = 0
    message_count: int = 0
    tools_used: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)
    run_type: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    total_tokens: int | None = None
    error: Failure | None = None
    conversation_id: str | None = None
    user_id: str | None = None
    # Left out unless parts of the run name further users.
    other_user_ids: list[str] | UnsetType = UNSET
    # Left out unless the run began as a replay of the trajectory with this id.
    fork_of: str | UnsetType = UNSET
    group: str | None = None
    trace_ids: list[str] = field(default_factory=list)
    recalled_ids: list[str] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)


class Outcome(Struct):
    """A rule of thumb on how the run ended. It does not say whether the task was done well."""

    type: OutcomeType = "unknown"
    confidence: float = 0.5
    reasoning: list[str] = field(default_factory=list)


class Data(Struct, kw_only=True):
    """What an agent did in one run."""

    schema_version: int = SCHEMA_VERSION
    run_id: str | None = None
    tools: list[ToolDefinition] = field(default_factory=list)
    metadata: Metadata = field(default_factory=Metadata)
    turns: list[Turn]
    outcome: Outcome = field(default_factory=Outcome)
