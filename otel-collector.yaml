# An OpenTelemetry Collector in front of otel-traj and your existing backend. See docs/spans.md.
#
#   otelcol-contrib --config otel-collector.yaml
#
#   OTLP in -> memory limit -> Letta's secrets dropped -+-> disk queue -> otel-traj
#                                                       +-> content stripped -> disk queue -> your backend

receivers:
  otlp:
    protocols:
      # Requests go on as they came, never merged, so 60 MiB keeps them under otel-traj's 64.
      grpc:
        endpoint: ${env:OTEL_TRAJ_COLLECTOR_GRPC:-127.0.0.1:4317}
        max_recv_msg_size_mib: 60
      http:
        endpoint: ${env:OTEL_TRAJ_COLLECTOR_HTTP:-127.0.0.1:4318}
        max_request_body_size: 62914560

extensions:
  file_storage:
    directory: &queue_dir ${env:OTEL_TRAJ_COLLECTOR_QUEUE_DIR:-./otel-collector-queue}
    create_directory: true
    directory_permissions: "0700"
    fsync: true
    compaction:
      directory: *queue_dir
      on_rebound: true
      cleanup_on_start: true

exporters:
  otlp_http/otel_traj:
    endpoint: ${env:OTEL_TRAJ_URL:-http://127.0.0.1:6318}
    headers:
      authorization: Bearer ${env:OTEL_TRAJ_API_KEY:-}
    timeout: 60s
    retry_on_failure: &for_ever
      initial_interval: 1s
      max_interval: 5s
      max_elapsed_time: 0
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:OTEL_TRAJ_COLLECTOR_QUEUE_BYTES:-20000000000}

  otlp_http/backend:
    endpoint: ${env:OTEL_TRAJ_BACKEND_URL:-http://127.0.0.1:14318}
    headers: ${env:OTEL_TRAJ_BACKEND_HEADERS:-[]}
    retry_on_failure: *for_ever
    # On disk too: a backlog in memory would reach the memory limit, which stops both branches.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: ${env:OTEL_TRAJ_BACKEND_QUEUE_BYTES:-1000000000}

connectors:
  forward/backend:

service:
  extensions: [file_storage]
  telemetry:
    metrics:
      level: none
  pipelines:
    # Put no batch processor or sampler here: the sender's answer must wait for the disk, and a run needs every span.
    traces:
      receivers: [otlp]
      processors: [memory_limiter, transform/letta_secrets]
      exporters: [otlp_http/otel_traj, forward/backend]
    logs:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/otel_traj, forward/backend]

    # Your sampling goes here, after batch/detach: [batch/detach, tail_sampling, transform/strip_content].
    traces/backend:
      receivers: [forward/backend]
      processors: [batch/detach, transform/strip_content]
      exporters: [otlp_http/backend]
    logs/backend:
      receivers: [forward/backend]
      processors: [batch/detach, transform/strip_content]
      exporters: [otlp_http/backend]
    metrics/backend:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_http/backend]

# Long patterns break between two bars. YAML joins the lines with a space, which becomes an alternative that never occurs.
processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: ${env:OTEL_TRAJ_COLLECTOR_MEMORY_MIB:-1024}

  # Holds nothing back. It keeps this branch's errors from the sender, whose retry would repeat data in the other.
  batch/detach:
    timeout: 0
    send_batch_size: 0

  # The Letta server records every function's arguments and every request's body, agent secrets among them.
  transform/letta_secrets:
    error_mode: propagate
    trace_statements:
      - context: span
        conditions: &from_letta
          - IsMatch(scope.name, "^letta\\.") or resource.attributes["service.name"] == "letta-server"
        statements:
          - set(span.cache["kept"], span.attributes)
          - delete_matching_keys(span.attributes, "^(parameter|http\\.request|llm_config)\\.")
          # Whole objects are kept only from the spans on which they are known to hold the conversation.
          - delete_key(span.cache["kept"], "parameter.update") where not IsMatch(span.name, "^RunManager\\.")
          - >-
            delete_key(span.cache["kept"], "parameter.input_messages")
            where not IsMatch(span.name, "Agent\\w*\\.(step|stream)$")
          - >-
            delete_key(span.cache["kept"], "parameter.request_data")
            where not IsMatch(span.name, "Client\\.(request|stream)")
          - >-
            delete_key(span.cache["kept"], "parameter.response_data")
            where not IsMatch(span.name, "Client\\.convert_response")
          - >-
            keep_matching_keys(span.cache["kept"], "^(http\\.request\\.method|
            |parameter\\.((\\w+_)?(agent|run|step|conversation|message|group|project|actor)_ids?|model|model_handle|
            |provider_name|usage|\\w+_tokens|status|stop_reason|finish_reason|error_type|max_steps|\\w+_(ms|ns)|
            |tool_name|function_name|input_messages|update|pydantic_msgs|tool_args|(request|response)_data)|
            |llm_config\\.(model|handle|provider_name|model_endpoint_type|context_window|temperature|reasoning_effort|
            |\\w+_tokens))$")
          - merge_maps(span.attributes, span.cache["kept"], "insert")
          - replace_pattern(span.attributes["http.url"], "\\?.*", "") where span.attributes["http.url"] != nil
          # Database and validation errors quote the values that they refused. A model's errors stay.
          - >-
            replace_pattern(span.status.message, "(?s)^(\\w+(?:Error|Exception)\\b)?.*", "$$1")
            where not IsMatch(span.status.message, "^(LLM\\w*Error|\\w+: Error code: \\d+)")
      - context: spanevent
        conditions: *from_letta
        statements:
          # Tool events hold the arguments under their own names, and the agent's state with its secrets.
          - >-
            keep_matching_keys(spanevent.attributes, "^(gen_ai\\..*|exception\\.\\w+|\\w+_(ms|ns)|success|
            |tool_(name|id|type))$")
            where not IsMatch(spanevent.name, "^gen_ai\\.")
          - keep_keys(spanevent.attributes, []) where IsMatch(spanevent.name, "^start_.*_execution$")
          - delete_key(spanevent.attributes, "exception.stacktrace")
          - >-
            delete_key(spanevent.attributes, "exception.message")
            where not IsMatch(spanevent.attributes["exception.type"], "^(openai\\.|anthropic\\.|letta\\.errors\\.LLM)")

  # First marks what comes from AI instrumentation, then strips what is marked. The rest is left as it came.
  # An error drops the request from this branch, rather than passing it on unstripped.
  transform/strip_content:
    error_mode: propagate
    trace_statements:
      - context: span
        # These two lists, `mark` and `strip`, serve spans and logs alike, so their paths name no context.
        statements: &mark
          - set(cache["found"], attributes)
          - >-
            keep_matching_keys(cache["found"], "^((gen_ai|llm|openinference|traceloop|langfuse|langsmith|mlflow|
            |pydantic_ai|litellm|openlit|otel_traj|gcp\\.vertex\\.agent)\\.|
            |ai\\.(operationId|model|prompt|response|toolCall)|(input|output)\\.value$)")
          # Capture puts these on the application's ordinary spans inside a run.
          - delete_matching_keys(cache["found"], "^otel_traj\\.run\\.(agent_id|conversation_id|nested_user_id|group|tags)$")
          - set(attributes["otel_traj.strip"], true) where Len(cache["found"]) > 0
          - >-
            set(attributes["otel_traj.strip"], true) where resource.attributes["service.name"] == "letta-server" or
            IsMatch(scope.name, "(?i)(^|[._/@-])(gen_?ai|openai|anthropic|openinference|openlit|traceloop|
            |lang(chain|graph|fuse|smith)|litellm|llama_?index|mlflow|pydantic.ai|strands|smolagents|crewai|autogen|
            |letta|google.adk|gcp\\.vertex|otel.traj)($|[._/-])|^ai$")
          - >-
            set(attributes["otel_traj.strip"], true) where IsMatch(attributes["event.name"], "^codex\\.") or
            IsMatch(scope.name, "^(com\\.anthropic\\.claude_code|gemini-cli|codex|github\\.copilot)")
      - context: spanevent
        statements:
          - set(span.attributes["otel_traj.strip"], true) where IsMatch(spanevent.name, "^gen_ai\\.")
          # An agent's exception is recorded again on each of the application's spans that it passes.
          - >-
            set(span.attributes["otel_traj.strip"], true) where spanevent.name == "exception" and
            IsMatch(Concat([spanevent.attributes["exception.type"], spanevent.attributes["exception.stacktrace"]], " "),
            "(^|(-packages|node_modules)/@?)(openai|anthropic|agents|lang(chain|graph)\\w*|litellm|llama_index|
            |pydantic_ai|strands|smolagents|crewai|autogen\\w*|google[./](adk|genai)|otel_traj|ai|ai-sdk|
            |anthropic-ai)[./]")
      - context: spanevent
        conditions:
          - span.attributes["otel_traj.strip"] == true
        statements:
          # Events have no agreed names for content, so they keep only what is known to be none.
          - >-
            keep_matching_keys(spanevent.attributes, "^(gen_ai\\.(system|provider\\.name|operation\\.name|usage\\..*|
            |(request|response)\\.(id|model|finish_reasons)|evaluation\\.(name|score\\..*))|
            |ai\\.response\\.(ms|avg)\\w+|exception\\.(type|escaped)|error\\.type|finish_reason|id|role|\\w+_(ms|ns)|
            |success|tool_(name|id|type))$")
      - context: span
        conditions:
          - span.attributes["otel_traj.strip"] == true
        statements:
          - set(span.status.message, "")
          # A name that reads like a sentence or a call quotes a task or arguments, unless it is a template or an agent's.
          - >-
            set(span.cache["quotes"], true) where
            (not IsMatch(span.name, "^[\\pL\\pN_.:/@()*<>{}+-]*( [\\pL\\pN_.:/@()*<>{}+-]+){0,3}$") or IsMatch(span.name, " .*\\.task$"))
            and (span.name != span.attributes["logfire.msg_template"] or not IsMatch(span.name, "\\{"))
            and span.name != Concat([span.attributes["gen_ai.operation.name"], span.attributes["gen_ai.agent.name"]], " ")
          - set(span.name, "redacted") where span.cache["quotes"] == true
          - >-
            set(span.name, span.attributes["gen_ai.operation.name"])
            where span.cache["quotes"] == true and IsString(span.attributes["gen_ai.operation.name"])
          - >-
            delete_matching_keys(span.attributes, "^(traceloop\\.entity\\.name|logfire\\.msg_template)$")
            where span.cache["quotes"] == true
      - context: span
        conditions: &marked
          - attributes["otel_traj.strip"] == true
        statements: &strip
          # In the producers' own namespaces only known metadata is kept, so a new content attribute goes too.
          - set(cache["kept"], attributes)
          - >-
            delete_matching_keys(attributes, "^(gen_ai|llm|ai|traceloop|langfuse|langsmith|mlflow|pydantic_ai|litellm|
            |openlit|otel_traj|gcp\\.vertex\\.agent|crewai|smolagents|parameter|input|output|tool|embedding|retrieval|
            |reranker|metadata|exception)(\\.|$)")
          - >-
            keep_matching_keys(cache["kept"], "^(gen_ai\\.((usage|aggregated_usage|cost|client|server|event|sdk)\\..*|
            |system|is_streaming|(operation|provider|workflow|prompt)\\.name|(conversation|data_source)\\.id|
            |output\\.type|execute_tool\\.duration|agent\\.(id|name|version|call\\.id)|
            |tool\\.(name|type|status|call\\.id)|request\\.(model|\\w+_tokens|temperature|top_[pk]|seed|stream|
            |\\w+_penalty|choice\\.count|reasoning_effort)|response\\.(id|model|finish_reasons?|time_to_\\w+)|
            |completion\\.\\d+\\.finish_reason|evaluation\\.(name|score\\..*))|
            |llm\\.((token_count|usage|cost)\\..*|((request|response)\\.)?(model_name|type)|provider|system|
            |finish_reason|is_streaming|\\w+\\.(id|model|usage))|ai\\.((usage|model|telemetry)\\..*|operationId|
            |response\\.(id|model|finishReason|timestamp|(ms|avg)\\w+)|toolCall\\.(id|name)|
            |settings\\.(max\\w+|temperature|top[PK]|seed))|traceloop\\.(association\\..*|span\\.kind|
            |(entity|workflow)\\.name)|langfuse\\.(observation\\.(type|level|model\\.name|(usage|cost)_details|
            |completion_start_time|metadata\\.ls_(model_\\w+|provider))|
            |(session|user)\\.id|environment|release|version|internal\\..*)|
            |langsmith\\.span\\.kind|mlflow\\.(chat\\.tokenUsage|llm\\.(model|provider|cost)|spanType|spanFunctionName|
            |spanLogLevel|traceRequestId)|pydantic_ai\\.(root_conversation_id|tool\\.retry\\.(attempt|max_retries))|
            |litellm\\.(cache_hit|call_id|provider\\.model)|\\w+\\.usage\\..*|
            |otel_traj\\.(run\\.(id|group|tags|inferred|nested)|reward|
            |metric\\..*|cancelled|copy_of)|gcp\\.vertex\\.agent\\.\\w+_id|parameter\\.(\\w+_(ids?|tokens|ms|ns|reason|name)|
            |model|model_handle|usage|status|error_type|max_steps)|(input|output)\\.mime_type|tool\\.name|
            |embedding\\.model_name|metadata\\.(usage_object|\\w+_(usage|id|alias|spend))|exception\\.(type|escaped))$")
          - merge_maps(attributes, cache["kept"], "insert")
          # Coding agents use no namespace for most of what they say, so only known metadata stays of all of it.
          - >-
            keep_matching_keys(attributes, "^(gen_ai\\..*|event\\.(name|kind|timestamp|sequence)|(session|conversation|prompt|
            |message|user|organization|installation|thread|turn)\\.(id|uuid)|(prompt|request|tool_use|call|agent|turn)_id|
            |(.*[._])?(tokens|token_count|ms|ns|length|size_bytes|status_code|model|cost|cost_usd|cost_usd_micros)|
            |(tool|function)_name|(span|terminal|error)\\.type|error_type|app\\.version|success|decision|attempt|
            |stop_reason|finish_reasons|query_source(_safe)?|server\\.(address|port))$")
            where IsMatch(attributes["event.name"], "^codex\\.") or
            IsMatch(scope.name, "^(com\\.anthropic\\.claude_code|gemini-cli|codex|github\\.copilot)")
          # Gemini CLI's resource holds its command line, and so a prompt.
          - delete_key(resource.attributes, "process.command_args") where scope.name == "gemini-cli"
          # Content under names that belong to no namespace.
          - >-
            delete_matching_keys(attributes, "^((request|response)(_data)?|
            |(raw_|tool_|user_|system_|final_|all_)?(inputs?|outputs?|prompt|messages?|instructions|arguments|
            |parameters|response|result|content)|events|all_messages_events|tools|completion|
            |error(\\.(message|stack_trace))?|anthropic\\.tool_result\\.content|
            |(hidden|invocation)_params|model_request_parameters|logfire\\.(msg|scrubbed)|
            |http\\.(request|response)\\.body(\\.(text|content))?)(\\.\\d+(\\..*)?)?$")
    log_statements:
      - context: log
        statements: *mark
      - context: log
        statements:
          - >-
            set(log.attributes["otel_traj.strip"], true)
            where IsMatch(log.event_name, "^gen_ai\\.") or IsMatch(log.attributes["event.name"], "^gen_ai\\.")
          - set(log.body, "") where log.attributes["otel_traj.strip"] == true
      - context: log
        conditions: *marked
        statements: *strip
