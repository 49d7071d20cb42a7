"""Attribute names that otel-traj both writes and reads: the GenAI conventions' and its own."""

SCOPE = "otel_traj"

OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
AGENT_ID = "gen_ai.agent.id"
AGENT_NAME = "gen_ai.agent.name"
WORKFLOW_NAME = "gen_ai.workflow.name"
CONVERSATION_ID = "gen_ai.conversation.id"
USER_ID = "user.id"
ERROR_TYPE = "error.type"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
RESEND_COUNT = "http.request.resend_count"

REQUEST_PREFIX = "gen_ai.request."
REQUEST_MODEL = "gen_ai.request.model"
PREVIOUS_RESPONSE_ID = "gen_ai.request.previous_response.id"
RESPONSE_ID = "gen_ai.response.id"
RESPONSE_MODEL = "gen_ai.response.model"
TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
FINISH_REASONS = "gen_ai.response.finish_reasons"

INPUT_TOKENS = "gen_ai.usage.input_tokens"
OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
CACHE_WRITE_TOKENS = "gen_ai.usage.cache_write.input_tokens"
REASONING_TOKENS = "gen_ai.usage.reasoning.output_tokens"

INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
SYSTEM_INSTRUCTIONS = "gen_ai.system_instructions"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"

TOOL_NAME = "gen_ai.tool.name"
TOOL_CALL_ID = "gen_ai.tool.call.id"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

# On every span of ours: the id of the outermost run, and true if nobody called run().
RUN_ID = "otel_traj.run.id"
RUN_INFERRED = "otel_traj.run.inferred"
# On every span of ours but a reward's: its number, from 1, in the order in which its run's spans ended.
SEQUENCE = "otel_traj.run.sequence"
# On any span: true if the work was cancelled or abandoned, which is not an error.
CANCELLED = "otel_traj.cancelled"
# On any span: true if content was cut or redacted.
ALTERED = "otel_traj.content.altered"
# On any span, log record or resource: false if nothing of it may be kept.
CAPTURE = "otel_traj.capture"
# On any span: the id of a trajectory that has spans of its own, of which this span is a second report.
COPY_OF = "otel_traj.copy_of"
# On each model call of a fork: the origin's trajectory id, and whether the call was answered from its record.
FORK_OF = "otel_traj.fork_of"
REPLAYED = "otel_traj.replayed"

# On a run's span. Tags are an array of strings, attributes a JSON object as text.
RUN_NESTED = "otel_traj.run.nested"
# On a nested run's span: true if it goes on with the outer run's conversation, as after a hand-off.
RUN_TAKES_OVER = "otel_traj.run.takes_over"
# On a nested run's span: it is a sub-agent even if the run around it makes no model call.
RUN_NEVER_MAIN = "otel_traj.run.never_main"
TASK = "otel_traj.run.task"
GROUP = "otel_traj.run.group"
TAGS = "otel_traj.run.tags"
ATTRIBUTES = "otel_traj.run.attributes"
STOP_REASON = "otel_traj.run.stop_reason"
# On the other spans of a run, beside USER_ID, TASK, GROUP, TAGS and ATTRIBUTES: the outermost run's labels, in case its
# own span never arrives. The conventions' names would say that the agent or the conversation is this span's.
RUN_AGENT_ID = "otel_traj.run.agent_id"
RUN_CONVERSATION_ID = "otel_traj.run.conversation_id"
# Beside them: the user of a nested run, where that is another than the outermost run's.
RUN_NESTED_USER_ID = "otel_traj.run.nested_user_id"
# On a call: whom the request's own fields name. They are sent apart, since settings are redacted as text or left out.
REQUEST_USER_ID = "otel_traj.request.user_id"
REQUEST_CONVERSATION_ID = "otel_traj.request.conversation_id"
# An array of codes for the document's `gaps`.
GAPS = "otel_traj.gaps"

# On a model call. Settings are a JSON object as text: the request's own keys, less model, messages and tools.
# The other three are JSON arrays as text.
SETTINGS = "otel_traj.request.settings"
PROMPT_TOKEN_IDS = "otel_traj.prompt_token_ids"
COMPLETION_TOKEN_IDS = "otel_traj.completion_token_ids"
LOGPROBS = "otel_traj.logprobs"
# On a model call: the turn's `billing`, a JSON object as text.
BILLING = "otel_traj.usage.billing"
# On a model call: true if the provider holds part of the prompt, which the request only names.
PARTIAL_INPUT = "otel_traj.request.partial"
# On a model call, as JSON text. An array of what a call that continues it inherits: "system" and "tools".
CARRIED_OVER = "otel_traj.request.carried_over"
# On a model call, as JSON text. For each id of an item of the reply, its positions among the reply's parts.
OUTPUT_ITEMS = "otel_traj.response.items"
# On a model call: the turn's `reply_outline`.
REPLY_OUTLINE = "otel_traj.response.outline"
# On a model call, in place of its input: a `references.Reference` as JSON text, and the messages that it counts as new.
INPUT_REFERENCE = "otel_traj.input.reference"
NEW_MESSAGES = "otel_traj.input.new_messages"
# On a model call, in the form of its input: what was said after its reply and results, but never sent to a model.
UNSENT_MESSAGES = "otel_traj.unsent.messages"

# On a tool's span: true if it was worked out from a call and its result, not seen running.
TOOL_INFERRED = "otel_traj.tool.inferred"
# The class of what a `@tool` function returned or raised.
TOOL_RESULT_TYPE = "otel_traj.tool.result_type"

# On any span, as numbers. They count from the span's end, for the run of RUN_ID, else the run that holds the span.
REWARD = "otel_traj.reward"
METRIC_PREFIX = "otel_traj.metric."
# The name of a span of ours that holds the attributes of an evaluation event.
FEEDBACK = "otel_traj.feedback"
EVALUATION_NAME = "gen_ai.evaluation.name"
EVALUATION_VALUE = "gen_ai.evaluation.score.value"
EVALUATION_EXPLANATION = "gen_ai.evaluation.explanation"

# On any span of a run, or its resource: the playbook's version that the run was given, 0 for none. In a trial also its
# id, and for a conversation a hash that its runs share. The document has them among its attributes, by these names.
PLAYBOOK = "otel_traj.playbook"
PLAYBOOK_VERSION = "otel_traj.playbook.version"
PLAYBOOK_TRIAL = "otel_traj.playbook.trial"
PLAYBOOK_UNIT = "otel_traj.playbook.unit"
# Whose playbook it is. If that is not the run's agent, its id follows PLAYBOOK in the document's names.
PLAYBOOK_AGENT_ID = "otel_traj.playbook.agent_id"

# A hosted run is one that Letta's V1 server performs and names, so several routes may report it. These are on its run,
# call and tool spans. A call's input holds only the messages that were new to that step; results are on tool spans.
HOSTED_RUN_ID = "otel_traj.hosted.run_id"
HOSTED_STEP_ID = "otel_traj.hosted.step_id"
# "client" if it was seen by the caller, "history" if it was read from the server's records.
HOSTED_SOURCE = "otel_traj.hosted.source"
# On its run span, as arrays: the tool calls of a paused run that it answers, and the background runs that it began.
HOSTED_RESUMES = "otel_traj.hosted.resumes"
HOSTED_STARTED_RUNS = "otel_traj.hosted.started_runs"
