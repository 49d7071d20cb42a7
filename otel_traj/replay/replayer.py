"""Answers a program's requests from a recording. It knows no HTTP client, so capture's hooks and the proxy share it."""

import re
import secrets
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, MutableMapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.capture.replaying import tool_names
from otel_traj.dialects import names
from otel_traj.document import Failure, Message, Other, Part, ToolCall
from otel_traj.document.fingerprints import shared_length
from otel_traj.document.recalled import playbook_in
from otel_traj.errors import InvalidInputError, ReplayError
from otel_traj.providers import Request, hosts, http_calls
from otel_traj.providers.http_calls import HttpCall, Url
from otel_traj.replay.comparing import Item, diff, items_of
from otel_traj.replay.ids_and_times import Judge, without_ids_and_times
from otel_traj.replay.index import Index
from otel_traj.replay.recording import RecordedCall, Recording, continuing, without_instructions
from otel_traj.replay.tools import RecordedTool, tools_after, unasked_tools

Live = int | Literal["difference"] | None

_PLACEHOLDER_KEY = "otel-traj-replay"
# For each SDK, the variables that it reads its key from.
_KEY_VARIABLES = (
    ("OPENAI_API_KEY",),
    ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
)
# Other paths that run a model or need a provider's key, and that no record holds. The last sends a message to a Letta
# agent.
_OTHER_MODEL_PATH = re.compile(
    r"/(?:embeddings|embed|rerank|moderations|count_tokens|input_tokens|count-tokens|v1/batches|messages/batches"
    r"|images/(?:generations|edits|variations)|audio/(?:speech|transcriptions|translations))/?$"
    r"|:(?:embedContent|batchEmbedContents|countTokens|batchGenerateContent|predict|predictLongRunning|rawPredict)$"
    r"|/v1/(?:agents/agent|conversations/conv)-[0-9a-f-]{36}/messages(?:/stream|/async)?/?$"
)
_MODEL_SDK = re.compile(r"(?:Async)?(?:(?:Azure)?OpenAI|Anthropic\w*)/|google-genai-sdk/")
# These providers' domains also serve APIs that have nothing to do with models.
_SHARED_DOMAINS = ("gcp.gen_ai", "cloudflare", "databricks", "cursor")
_RETRIEVAL = re.compile(r"/responses/([^/]+)/?$")
_NO_RETRY = {"content-type": "application/json", "x-should-retry": "false"}


class Answer(NamedTuple):
    status: int
    headers: dict[str, str]
    body: bytes
    # Set if the recorded call got no answer, as after a timeout. A client's hook raises its own error for that.
    unanswered: Failure | None = None


class ObservedCall(NamedTuple):
    name: str
    arguments: Any


@dataclass(slots=True)
class _Held:
    """What the provider would keep of the replies so far, for requests that refer to them."""

    # The ids of responses that another recorded run continues. That run's record lacks the instructions and tools that
    # they carry over.
    continued: set[object]
    # By a response's id: its request, with the whole prompt and then the reply as messages.
    requests: dict[str, Request] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    items: dict[str, list[Part | ToolCall]] = field(default_factory=dict)

    def keep(self, call: HttpCall, whole: Request, answer: Answer) -> None:
        reply = http_calls.read_reply(call.wire, answer.body)
        if reply.id and reply.choices:
            self.requests[reply.id] = replace(whole, messages=[*whole.messages, reply.choices[0]])
            self.answers[reply.id] = answer
            pieces: list[Part | ToolCall] = [*reply.choices[0].content, *reply.choices[0].tool_calls]
            self.items |= {item: [pieces[at] for at in places] for item, places in (reply.output_items or {}).items()}

    def whole(self, request: Request) -> Request:
        messages = [self._resolved(message) for message in request.messages] if self.items else request.messages
        if not (earlier_id := request.previous_response_id):
            return replace(request, messages=messages)
        unknown = Request(messages=[Message("user", [Other("previous_response_id", earlier_id)])])
        earlier = self.requests.get(earlier_id, unknown)
        carried = () if earlier_id in self.continued else earlier.carried_over or ()
        if "system" in carried:
            messages = earlier.messages + messages
        else:
            messages = continuing(without_instructions(earlier.messages), messages)
        tools = earlier.tools if request.tools is None and "tools" in carried else request.tools
        return replace(request, messages=messages, tools=tools)

    def _resolved(self, message: Message) -> Message:
        pieces: list[Part | ToolCall] = []
        for part in message.content:
            value = part.value if isinstance(part, Other) and part.kind == "item_reference" else None
            pieces += self.items.get(str(value.get("id") if isinstance(value, dict) else value), [part])
        calls = [piece for piece in pieces if isinstance(piece, ToolCall)]
        content = [piece for piece in pieces if not isinstance(piece, ToolCall)]
        return replace(message, content=content, tool_calls=calls + message.tool_calls)


class Replayer:
    """One replay of a recording, for any number of threads. The options are those of `otel_traj.replay`."""

    def __init__(
        self, recording: Recording, *, live: Live = None, ignore: Collection[str] = (), allow: Collection[str] = ()
    ) -> None:
        count = len(recording.calls)
        if live not in (None, "difference") and not (type(live) is int and 1 <= live <= count + 1):
            raise InvalidInputError(f'live is "difference" or the number of a turn from 1 to {count}, not {live!r}.')
        self.recording = recording
        self.live = live
        self.is_live = False
        self.replayed_count = 0
        self.differences: list[str] = []
        self._ignore = {ignore} if isinstance(ignore, str) else set(ignore)
        if isinstance(live, int):
            # Trying another model from a turn on is the commonest reason to name one.
            self._ignore |= {"model", "settings"}
        self._allow = (allow,) if isinstance(allow, str) else tuple(allow)
        self._judge = Judge(recording.calls, self._ignore)
        requests = ((call, items_of(request, self._ignore)) for call, request in recording.requests())
        self._index = Index(requests, self._judge)
        self._lock = threading.RLock()
        turns = (call.turn for call in recording.calls)
        self._held = _Held({turn.previous_response_id for turn in turns if turn.fidelity == "reconstructed"})
        self._origin = recording.calls[0].trajectory_id
        self._id_prefix = f"replay-{secrets.token_hex(6)}-"
        self._replayed_ids: set[str | None] = set()
        # For each distinct request whose last reply was an error, the recorded call that gave the error.
        self._failures: dict[object, RecordedCall] = {}
        # The recorded tool calls that are due and that no `@tool` function has made yet, by the tool's name.
        self._open_tools: dict[str, dict[RecordedTool, None]] = defaultdict(dict)
        self._failed_tools: dict[str, RecordedTool] = {}
        self._has_skipped = False
        self._uses: dict[object, ObservedCall] = {}
        self._sub_agents: dict[tuple[str, str], list[RecordedCall]] = defaultdict(list)
        for call in recording.calls:
            for tool in unasked_tools(call):
                self._open_tools[tool.name][tool] = None
            if call.turn.parent_tool_call_id:
                self._sub_agents[call.trajectory_id, call.turn.parent_tool_call_id].append(call)

    @property
    def calls_of_next_run(self) -> list[RecordedCall]:
        """The calls of the first run that has a call left, else of the last run."""
        with self._lock:
            following = next(iter(self._index.unused), self.recording.calls[-1])
        return [call for call in self.recording.calls if call.trajectory_id == following.trajectory_id]

    def playbook(self) -> str:
        """The text that the next run was given."""
        messages = (message for call in self.calls_of_next_run for message in call.turn.messages)
        return next(filter(None, (playbook_in(m.text) for m in messages if m.role != "assistant")), "")

    @property
    def tool_calls(self) -> list[ObservedCall]:
        """Every call of a `@tool`, with the arguments that it was given, and what replies asked of other tools."""
        with self._lock:
            unmade = {tool for name, waiting in self._open_tools.items() if name in tool_names for tool in waiting}
            return [use for key, use in self._uses.items() if key not in unmade]

    def answer(
        self,
        method: str,
        url: Url,
        headers: Mapping[str, str],
        read_body: Callable[[], bytes],
        *,
        query: str = "",
        to_model: bool = False,
    ) -> Answer | None:
        """The answer to give the program, or None if the request may really be sent.

        A fault of our own becomes a refusal, so that it lets no request through to a model.
        """
        place = f"{method} {url.host}{url.path}"
        try:
            if self.allows(url.path):
                return None
            call = None
            if http_calls.may_be_call(method, url.path):
                try:
                    call = http_calls.read_call(method, url, headers, read_body(), query=query)
                except ValueError:
                    # A body that is streamed or compressed may be a model call's.
                    to_model = True
            with self._lock:
                if call:
                    return self._answer_call(call)
                if method == "GET" and (found := _RETRIEVAL.search(url.path)) and found[1] in self._held.answers:
                    return self._held.answers[found[1]]
                if not (to_model or _is_for_a_model(method, url, headers)) or self.is_live:
                    return None
                ending = re.split("(?=[/:])", url.path.rstrip("/"))[-1]
                problem = f'{place} is for a model, and no record holds such a request. To send it: allow=["{ending}"].'
                return self._refuse(problem)
        except InvalidInputError as error:
            return self._refuse(f"{place} cannot be answered. {error}")
        except Exception as error:
            return self._refuse(f"otel-traj failed while answering {place}, which was not sent: {error!r}")

    def allows(self, path: str) -> bool:
        return path.rstrip("/").endswith(self._allow)

    def take_tool(
        self, name: str, arguments: Mapping[str, Any], *, runs: bool, runs_if_live: bool
    ) -> RecordedTool | None:
        """Notes a call of a `@tool`, and returns its recorded result, or None if the function is to run.

        Raises ReplayError if the function may not run and the record has no result for it.
        """
        with self._lock:
            waiting = self._open_tools[name]
            fitting = (tool for judge in (None, self._judge) for tool in waiting if tool.fits(arguments, judge))
            tool = next(fitting, None)
            self._uses[tool or object()] = ObservedCall(name, dict(arguments))
            if tool:
                del waiting[tool]
            elif (failed := self._failed_tools.get(name)) and failed.fits(arguments, self._judge):
                # The record has the program's retries as one call.
                tool = failed
            if runs_if_live and not (tool or runs) and self.live == "difference":
                self._go_live()
            if runs or (runs_if_live and self.is_live):
                return None
            if tool and tool.text is not None:
                if tool.raises:
                    self._failed_tools[name] = tool
                self._skip_sub_agents(tool)
                return tool
            advice = f'To run it: run_tools=["{name}"]' + (", or live_tools=True." if self.is_live else ".")
            if not tool and waiting and not self.is_live:
                near = next(iter(waiting))
                self.differences.append(
                    f"The tool {name} was called with other arguments than at {self.recording.name(near.after)} "
                    f"(- recorded, + now):\n{diff(*near.compared(arguments))}"
                )
            else:
                shown = jsontext.shorten(jsontext.as_text(dict(arguments)), 200)
                self.differences.append(f"The record has no result for the tool call {name}({shown}). {advice}")
            raise ReplayError(self.differences[-1])

    def finish(self, *, tools: bool = False) -> None:
        """Raises ReplayError if the program differed or stopped early. With `tools`, `@tool` calls are expected too."""
        with self._lock:
            if self.differences:
                raise ReplayError(self.differences[0])
            if self.is_live:
                return
            # Whether a call is cancelled before or after it is sent is a matter of timing.
            if missing := [call for call in self._index.unused if call.turn.stop_reason != "cancelled"]:
                label, _, text = self._index.last_key(missing[0]).partition("\n")
                raise ReplayError(
                    f"The program stopped early, after {self.replayed_count} of {len(self.recording.calls)} recorded "
                    f"model calls. It never made {self.recording.name(missing[0])}, whose prompt ends with the "
                    f"{label}:\n  {jsontext.shorten(text, 200)}"
                )
            # If a sub-agent was skipped, a call that no reply asked for may have been its own, so it is not expected.
            left = (tool for by_name in self._open_tools.values() for tool in by_name if tool.returned)
            waiting = (tool for tool in left if tool.follows_reply or not self._has_skipped)
            if tools and (tool := next(waiting, None)):
                shown = jsontext.shorten(jsontext.as_text(tool.arguments), 200)
                when = f"{'after' if tool.follows_reply else 'around'} {self.recording.name(tool.after)}"
                raise ReplayError(f"The program never called the tool {tool.name}({shown}), as it did {when}.")

    def fork_attributes(self, attributes: MutableMapping[str, Any], *, replayed: bool) -> None:
        """Marks a model call's span as part of a fork.

        Replayed response ids get a prefix, or assembly would join the fork to its origin by them.
        """
        attributes[names.FORK_OF] = self._origin
        # The fork repeats the text of the origin's user. It names that user, so that erasure still finds it when the
        # origin is gone.
        if user_id := self.recording.user_ids[self._origin]:
            attributes[names.RUN_NESTED_USER_ID] = user_id
        if attributes.get(names.PREVIOUS_RESPONSE_ID, "") in self._replayed_ids:
            attributes[names.PREVIOUS_RESPONSE_ID] = self._id_prefix + attributes[names.PREVIOUS_RESPONSE_ID]
        response_id = attributes.get(names.RESPONSE_ID)
        if replayed:
            attributes[names.REPLAYED] = True
        if replayed and response_id:
            self._replayed_ids.add(response_id)
            attributes[names.RESPONSE_ID] = self._id_prefix + response_id
        else:
            self._replayed_ids.discard(response_id)

    def _answer_call(self, call: HttpCall) -> Answer | None:
        if self.is_live and self.live == "difference":
            return None
        request = self._held.whole(call.request)
        items = items_of(request, self._ignore)
        recorded, sameness = self._index.find(items)
        # The record has an SDK's retries as one call, which ends as the last of them did.
        if (failed := self._failures.get(sameness)) and (call.resends or not recorded):
            return _written(call, failed)
        if self._goes_live(recorded):
            self._go_live()
            if not self.replayed_count:
                self._origin = (recorded or self._index.nearest(items)[0]).trajectory_id
            return None
        if recorded is None:
            return self._refuse(self._difference(items), call)
        answer = _written(call, recorded)
        del self._index.unused[recorded]
        self.replayed_count += 1
        self._origin = recorded.trajectory_id
        if recorded.turn.error:
            self._failures[sameness] = recorded
        else:
            self._failures.pop(sameness, None)
        if request.carried_over is not None and answer.status == 200:
            self._held.keep(call, request, answer)
        for tool in tools_after(recorded):
            self._open_tools[tool.name][tool] = None
            if tool.is_asked_for:
                self._uses[tool] = ObservedCall(tool.name, tool.arguments)
        return answer

    def _goes_live(self, recorded: RecordedCall | None) -> bool:
        if not isinstance(self.live, int):
            return self.live is not None and recorded is None
        if recorded:
            return recorded.position >= self.live
        due = next(iter(self._index.unused), None)
        return self.is_live or due is None or due.position >= self.live

    def _go_live(self) -> None:
        """Makes the record's remaining tool results available, since the live model may ask for any of those calls."""
        if not self.is_live:
            self.is_live = True
            for tool in (tool for call in self._index.unused for tool in tools_after(call)):
                self._open_tools[tool.name][tool] = None

    def _skip_sub_agents(self, tool: RecordedTool) -> None:
        """Drops the model calls that were made inside a tool, since its function is not run."""
        for call in self._sub_agents.get((tool.after.trajectory_id, tool.call_id or ""), ()):
            if call.position > tool.after.position and call in self._index.unused:
                del self._index.unused[call]
                self._has_skipped = True
                for inner in tools_after(call):
                    self._skip_sub_agents(inner)

    def _difference(self, items: list[Item]) -> str:
        call, recorded, given = self._index.nearest(items)
        name, at = self.recording.name(call), shared_length(recorded, given)
        if recorded == given:
            return f"The request of {name} was made again, more often than in the record."
        old, new = (keys[at].partition("\n") if at < len(keys) else ("", "", "") for keys in (recorded, given))
        if old[0] == new[0] and not (len(given) != len(recorded) and (recorded[at] in given or given[at] in recorded)):
            label, what = old[0], f"differs from {name} in the {old[0]} (- recorded, + now):\n{diff(old[2], new[2])}"
        elif new[0] and (not old[0] or recorded[at] in given[at:]):
            label, what = new[0], f"has a {new[0]} that {name} lacks:\n{diff('', new[2])}"
        elif not new[0] or given[at] in recorded[at:]:
            label, what = old[0], f"lacks the {old[0]} of {name}:\n{diff(old[2], '')}"
        else:
            label, what = "", f"has a {new[0]} where {name} has a {old[0]}:\n{diff(old[2], new[2])}"
        kind, _, subject = label.partition(" ")
        word = {"model": "model", "setting": subject, "system": "system", "definition": "tools"}.get(kind)
        if old[2] != new[2] and (masked := without_ids_and_times(old[2])) == without_ids_and_times(new[2]):
            word = "times" if "<time>" in masked else "ids"
        advice = f'\nIf that is intended, record the run again, or pass ignore=["{word}"].' if word else ""
        beyond = "" if self._index.unused else "All recorded calls have been made. "
        return f"{beyond}A request {what}{advice}"

    def _refuse(self, problem: str, call: HttpCall | None = None) -> Answer:
        """Notes a difference and answers with status 400, which no SDK retries. An exception would be retried."""
        self.differences.append(problem)
        message = f"otel-traj replay: {problem}"
        if call and call.wire.writer and call.framing != "aws":
            response = http_calls.write_error(call, 400, message)
            return Answer(400, response.headers, response.body)
        return Answer(400, dict(_NO_RETRY), jsontext.dumps({"error": {"type": "replay_error", "message": message}}))


def placeholder_keys(environment: Mapping[str, str]) -> dict[str, str]:
    """A placeholder for each API key that the environment lacks, since an SDK's constructor demands a key."""
    return {each[0]: _PLACEHOLDER_KEY for each in _KEY_VARIABLES if not any(map(environment.get, each))}


def _written(call: HttpCall, recorded: RecordedCall) -> Answer:
    turn = recorded.turn
    if turn.reply is None and not turn.error:
        turn = replace(turn, error=Failure("ReadTimeout", "The recorded call was cancelled before its reply."))
    response = http_calls.write_response(call, turn)
    is_unanswered = response.status == 502 and turn.error and turn.error.type != "502" and not turn.response_id
    return Answer(response.status, response.headers, response.body, turn.error if is_unanswered else None)


def _is_for_a_model(method: str, url: Url, headers: Mapping[str, str]) -> bool:
    if _MODEL_SDK.match(headers.get("user-agent", "")):
        return True
    is_provider = hosts.provider_at(url.host) not in (None, *_SHARED_DOMAINS) or url.host.startswith(
        "generativelanguage."
    )
    return method == "POST" and (is_provider or _OTHER_MODEL_PATH.search(url.path) is not None)
