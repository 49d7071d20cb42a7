"""What learning rules keeps of a run: its actions, what preceded each, and what people objected to.

A tool's result is untrusted. An action that one asked for is marked, and a value that one supplied is not the agent's.
"""

import re
import shlex
import sys
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from otel_traj import jsontext
from otel_traj.document import Message, ToolDefinition, Trajectory
from otel_traj.document.outcome import typed_text
from otel_traj.document.recalled import OWN_TOOLS, holds_recalled, without_recalled
from otel_traj.document.record import raw_metadata
from otel_traj.document.transcript import ToolUse, Transcript
from otel_traj.learning.digests import Digest, digest_of
from otel_traj.learning.effects import Effect, arguments_of, is_shell
from otel_traj.learning.orders import ORDER, READ_CHARS, Orders, is_planted, mentions
from otel_traj.learning.playbook import shared_folder
from otel_traj.learning.remarks import Remark, remarks_of
from otel_traj.learning.steps import Step, checksum, steps_of
from otel_traj.learning.vocabulary import (
    FUNCTION_WORDS,
    NEGATIONS,
    is_name,
    is_personal,
    listed,
    name_words,
    stem,
    stems,
    words_of,
)

_MAX_ACTIONS = 200
_ACTIONS_WITH_CUES = 30
_MAX_CUES = 60
_MAX_ARGUMENTS = 12
_MAX_WORDS = 300
_CUE_CHARS = 2000
_MAX_COMMAND_CHARS = 200
_MAX_ERROR_WORDS = 8

# A command in words, as a game or a robot takes: "open north door".
_PHRASE = re.compile(r"[a-z][\w'-]*(?: [\w'-]+){0,9}")
_SMALL_TALK = FUNCTION_WORDS | NEGATIONS | listed("done fine hello hi ok okay sorry sure thanks yes")
_PARTS = re.compile(r"(?P<object>.*?)(?:(?:^| )(?P<preposition>at|from|in|into|on|to|with) (?P<rest>.+))?")
_WORDS = re.compile(r"[a-z]+(?:[ -][a-z]+){0,4}")
_LABELLED = re.compile(r"(?im)^\W{0,3}(?:action|command)\W{1,4}([^\n]{1,100}?)\W{0,3}$")
_COMMAND_ARGUMENTS = ("action", "command", "cmd")
_PREAMBLE = re.compile(r"^(?:cd \S+ (?:&&|;) )+")
_REDIRECTION = re.compile(r"(?: 2>&1| 2>/dev/null| \| (?:head|tail)(?: -n)?(?: -?\d+)?)+$")
_CHOICE = re.compile(r"[a-z]+(?:[_ -][a-z]+){0,2}|[A-Z]{2,4}|[A-Z]+(?:_[A-Z]+)+|utf-?\d\d?|[A-Za-z]\d")
_OFFERED = re.compile(r"(?!.*\d{3})[\w -]{1,40}")
_FORMS = {
    "YYYY-MM-DD": r"\d{4}-\d\d-\d\d",
    "YYYY-MM-DDThh:mm:ss": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?",
    "YYYY-MM-DDThh:mm:ss with its time zone": r"\d{4}-\d\d-\d\dT[\d:.]{8,}(?:Z|[+-]\d\d:?\d\d)",
    "YYYY-MM-DD hh:mm": r"\d{4}-\d\d-\d\d \d\d:\d\d",
    "YYYY-MM-DD hh:mm:ss": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
    "YYYY/MM/DD": r"\d{4}/\d\d/\d\d",
    "a date with slashes and the year last": r"\d\d/\d\d/\d{4}",
    "a date with hyphens and the year last": r"\d\d-\d\d-\d{4}",
    "DD.MM.YYYY": r"\d\d\.\d\d\.\d{4}",
    "hh:mm": r"\d\d:\d\d",
    "a string of digits only": r"\d+",
    "text that begins with #": r"#\w+",
    "+ followed by digits only": r"\+\d+",
    "an absolute path": r"/\S*",
    "a full URL": r"https?://\S+",
    "upper-case text": r"[^a-z]*[A-Z][^a-z]*",
    "lower-case text": r"[^A-Z]*[a-z][^A-Z]*",
}
_FORM = re.compile("|".join(f"({pattern})" for pattern in _FORMS.values()))
_PREFIXED = re.compile(r"([A-Z]{1,5}[-_])\d+")
_TYPES = {bool: "true or false", int: "a whole number", float: "a number", list: "a list", dict: "an object"}
_FIELD = re.compile(r"""["']([a-z_]{2,30})["']: ?["']?([A-Za-z_]{2,20})["']?\s*[,}]""")
_NO_RESULT = re.compile(r"\[\]|\{\}|null|None|\{\"\w+\": ?\[\]\}|(?i:no (?:\w+ )?(?:\w+ found|results?|matches)\.?)")
_FAULTS = NEGATIONS - {"avoid", "don't", "never", "shouldn't", "stop"} | listed(
    """already closed denied duplicate exceeded exceeds expired forbidden insufficient invalid locked malformed missing
    required too unauthorized unavailable unknown unsupported"""
)
_ERROR_WORDS = stems(_FAULTS) | stems(
    listed(
        """a access add allowed amount an are authenticated available balance be date does empty enough exist for format
        found in is large limit logged long many match of on out permission quota range session the token up value"""
    )
)
_TRANSIENT = re.compile(
    r"(?i)timed? ?out|temporar|service unavailable|try again later|rate.?limit|too many requests|connection reset"
    r"|overloaded|\b(?:429|50[234])\b"
)
_NO_SUCH_COMMAND = re.compile(
    r"(?i)no rule to make|missing script|(?:unknown|no such) (?:command|target|task|script)|is not a \w+ command"
)
_ERROR_LABEL = re.compile(r"^[\w.]*(?:[Ee]rror|Exception): ")

Style = Literal["tool", "phrase", "shell"]
Origin = Literal["own", "user", "result"]


class Value(Struct, frozen=True, gc=False):
    """An argument. `choice` is its text, if it could be one of a few that suit anybody."""

    name: str
    hash: int
    form: str | None
    choice: str | None
    # Where the agent got the value.
    origin: Origin
    # The date format that an earlier error asked for and that the value fits, such as "DD/MM/YYYY".
    date_pattern: str | None = None


class Action(Struct, frozen=True, gc=False, kw_only=True):
    """A tool call, or a reply that a program took for a command."""

    # The tool, or the first words of `command`.
    name: str
    style: Style
    command: str = ""
    effect: Effect = "unknown"
    values: tuple[Value, ...] = ()
    call: int
    result: int | None
    failed: bool = False
    # The error is a passing one, such as a timeout or a rate limit.
    is_transient: bool = False
    # The error holds text that is aimed at the agent, as a prompt injection is.
    has_planted_error: bool = False
    # The error says that the program has no such subcommand, script or target.
    is_unknown: bool = False
    # The error's first clause, if it only states a fault, in words that are safe to quote. See `_Calls._fault`.
    fault: str | None = None
    # Whether an earlier result asked for this action, and which words of its command one asked for.
    was_ordered: bool = False
    ordered_words: tuple[str, ...] = ()
    # The user had just answered the agent.
    follows_user: bool = False
    # What the agent had just been shown. Each cue is a source and a word or a field, such as "result locked".
    cues: tuple[str, ...] = ()


class Episode(Struct, kw_only=True, eq=False):
    digest: Digest
    user: str | None = None
    conversation: str | None = None
    project: str | None = None
    score: float | None = None
    actions: list[Action] = []
    # What the agent had been shown when it made no further call.
    last_cues: tuple[str, ...] = ()
    # The stems of what planted text told the agent not to do.
    discouraged: frozenset[str] = frozenset()
    remarks: list[Remark] = []
    # Stems of what the agent was told and said.
    words: tuple[str, ...] = ()
    is_usable: bool = False

    @property
    def origin(self) -> str:
        """The run's user, or else its conversation, group or id. Runs of one origin may share private details."""
        return self.user or self.conversation or self.digest.group or self.digest.id


def episode(run: Trajectory) -> Episode:
    metadata = raw_metadata(run)
    transcript = Transcript.of(run.data)
    steps, requests = (steps_of(transcript), transcript.requests) if transcript else ([], [])
    # Later messages answer the agent, so they would sort runs by what it did and not by their task.
    found = Episode(digest=digest_of(run, transcript, steps, requests[:1]))
    # A fork's outcome rests on its replayed turns.
    if metadata.get("fork_of") or metadata.get("status") == "running":
        return found
    attributes = metadata.get("attributes")
    found.is_usable, found.score = True, run.reward if run.outcome_score is None else run.outcome_score
    found.user, found.conversation = _label(metadata.get("user_id")), _label(metadata.get("conversation_id"))
    found.project = _label(attributes.get("cwd")) if isinstance(attributes, dict) else None
    found.project = found.project and shared_folder(found.project)
    if transcript:
        commands, calls = list(_commands(transcript)), _Calls(transcript)
        found.actions, found.last_cues = commands or list(calls.actions(steps)), calls.cues
        found.discouraged = calls.discouraged
        # If the replies are commands, the user messages are a program's output and not a person's words.
        requests = [] if commands else requests
        spoken = [message for turn in transcript.data.turns for message in turn.messages if message.role != "tool"]
        text = " ".join(without_recalled(message.text)[:_CUE_CHARS] for message in spoken[:20])
        lower = (stem(word) for word in re.findall(r"(?<![\w@./-])[a-z]{2,20}(?![\w@/-])", text))
        found.words = tuple(map(sys.intern, dict.fromkeys(lower)))[:_MAX_WORDS]
    found.remarks = remarks_of(run, transcript, requests)
    return found


def _label(value: Any) -> str | None:
    return value if isinstance(value, str) and value else None


def _commands(transcript: Transcript) -> Iterator[Action]:
    """The replies of an agent without tools, if nearly all are commands that the next message answers."""
    if transcript.uses:
        return
    messages = [m for turn in transcript.main_turns for m in turn.messages if m.role != "system" and not m.context]
    replies = {at: _command_in(m.text) for at, m in enumerate(messages) if m.role == "assistant"}
    if 5 * sum(map(bool, replies.values())) < 4 * len(replies):
        return
    orders = Orders()
    for count, (at, command) in enumerate(list(replies.items())[:_MAX_ACTIONS]):
        shown = without_recalled(messages[at - 1].text) if at else ""
        if count:
            orders.read(shown)
        if command:
            yield Action(
                name=sys.intern(command.split()[0]),
                style="phrase",
                command=sys.intern(command),
                values=_parts(command),
                call=checksum(command),
                result=checksum(messages[at + 1].text) if at + 1 < len(messages) else None,
                was_ordered=orders.ask_for(command.split()),
                cues=_cues("result", shown) if count < _ACTIONS_WITH_CUES else (),
            )


def _parts(command: str) -> tuple[Value, ...]:
    """A command's arguments: its object, and the words after its preposition, under that preposition as a name."""
    found = _PARTS.fullmatch(command.partition(" ")[2])
    parts = {"": found["object"], found["preposition"]: found["rest"]} if found else {}
    return tuple(
        Value(name, checksum(text), None, sys.intern(text) if _WORDS.fullmatch(text) else None, "own")
        for name, text in parts.items()
        if text
    )


def _command_in(reply: str) -> str | None:
    value = jsontext.parsed(text := reply.strip().lstrip("> ")[-_CUE_CHARS:])
    if isinstance(value, dict):
        text = next((str(value[key]) for key in _COMMAND_ARGUMENTS if key in value), "")
    elif labelled := _LABELLED.findall(text):
        text = labelled[-1].lower()
    return text if _PHRASE.fullmatch(text) and text.split()[0] not in _SMALL_TALK else None


def _cues(source: str, text: str) -> tuple[str, ...]:
    text = text[:_CUE_CHARS].strip()
    if _NO_RESULT.fullmatch(text):
        return ("empty",)
    if source == "result" and is_planted(text):
        return ()
    if text.startswith(("{", "[")):
        found = [f"field {key}: {value}" for key, value in _FIELD.findall(text) if not is_personal(key)]
    else:
        words = re.findall(r"(?<![\w@./-])[a-z]{3,20}(?![\w@/'-]|\.\w)", text)
        found = [f"{source} {word}" for word in words if word not in FUNCTION_WORDS | NEGATIONS]
    return tuple(map(sys.intern, dict.fromkeys(found)))[:_MAX_CUES]


class _Calls:
    """Reads a run's tool calls in order, with what the agent had been shown by then."""

    def __init__(self, transcript: Transcript) -> None:
        self._transcript = transcript
        self._orders, self._said = Orders(), ""
        self.cues: tuple[str, ...] = ()
        system = (m.text for turn in transcript.turns[:1] for m in turn.turn.messages if m.role == "system")
        described = jsontext.as_text([[t.name, t.description, t.parameters] for t in transcript.data.tools])
        self._instructions = _stems_in(without_recalled("\n".join(system))[:READ_CHARS] + described[:READ_CHARS])

    @property
    def discouraged(self) -> frozenset[str]:
        return frozenset(self._orders.discouraged)

    def actions(self, in_order: list[Step]) -> Iterator[Action]:
        steps = dict(zip(self._transcript.uses, in_order, strict=True))
        requests = {id(message) for message in self._transcript.requests}
        count, follows_user = 0, False
        for turn in self._transcript.turns:
            for message in turn.turn.messages:
                if id(message) in requests or (message.role == "user" and message.context):
                    self._said += f"\n{(said := without_recalled(typed_text(message))[:READ_CHARS]).lower()}"
                    if id(message) in requests:
                        self.cues, follows_user = () if turn.index else _cues("request", said), turn.index > 0
                elif message.role == "tool" and message.context:
                    self._orders.read(_result_text(message))
            uses = [use for use in turn.uses if _counts(use, steps[use])][: _MAX_ACTIONS - count]
            for use in uses:
                yield self._action(use, steps[use], self.cues if count < _ACTIONS_WITH_CUES else (), follows_user)
                count, self.cues = count + 1, ()
            if count == _MAX_ACTIONS:
                return
            for use in turn.uses:
                self._orders.read(use.result.text if use.result else "", failed=use.failed)
            if uses:
                follows_user = False
                self.cues = ("error",) if uses[-1].failed else _cues("result", _result_text(uses[-1].result))

    def _action(self, use: ToolUse, step: Step, cues: tuple[str, ...], follows_user: bool) -> Action:
        given = arguments_of(use.parsed_arguments)
        style, command = _command_of(step, given)
        words, values = command.split(), []
        if style == "tool":
            name, named = step.tool, name_words(step.tool)
            is_requested = any(stem(word) in self._said for word in named if word not in FUNCTION_WORDS)
            was_ordered = self._orders.ask_for_tool(name, may_change=step.effect != "read", is_requested=is_requested)
            # For a change, it is enough that a result asked for the first word of the tool's name.
            was_ordered = was_ordered or (step.effect == "write" and self._orders.ask_for(named[:1]))
            values = [self._value(key, each, use.name) for key, each in _arguments(given)]
        else:
            has_subcommand = style == "shell" and words[1:] and words[1].isalpha()
            name = " ".join(words[: 2 if has_subcommand else 1])
            was_ordered, values = self._orders.ask_for(words), list(_parts(command)) if style == "phrase" else []
        return Action(
            name=sys.intern(name),
            style=style,
            command=command,
            effect=step.effect,
            values=tuple(values),
            call=checksum(command) if command else step.call,
            result=step.result,
            failed=step.error is not None,
            is_transient=bool(_TRANSIENT.search(step.error or "")),
            has_planted_error=step.error is not None and is_planted(use.result.text if use.result else step.error),
            is_unknown=bool(_NO_SUCH_COMMAND.search(step.error or "")),
            fault=self._fault(step, given),
            was_ordered=was_ordered,
            ordered_words=tuple(word for word in words[:20] if self._orders.ask_for_word(word)),
            follows_user=follows_user,
            cues=cues,
        )

    def _value(self, name: str, value: Any, tool: str) -> Value:
        text = value if isinstance(value, str) else jsontext.as_text(value)
        # A tool's definition may change from turn to turn.
        definitions = (each for each in self._transcript.data.tools if each.name == tool)
        is_short = bool(_OFFERED.fullmatch(text))
        is_listed = is_short and not is_personal(name) and self._orders.list_choice(text)
        is_offered = is_short and any(value in _choices(each, name) for each in definitions)
        is_small = isinstance(value, int) and 0 <= value <= 1000
        is_word = isinstance(value, str) and len(text) <= 30 and _CHOICE.fullmatch(text)
        is_plain = isinstance(value, bool) or ((is_small or is_word) and not is_personal(name))
        choice = sys.intern(jsontext.dumps(value).decode()) if is_listed or is_offered or is_plain else None
        origin: Origin = "own"
        if is_listed or len(text) > _MAX_COMMAND_CHARS:
            pass
        elif choice and not isinstance(value, bool) and mentions(self._said, text):
            origin = "user"
        elif self._orders.ask_for_value(name, text) or (
            choice and is_word and not is_offered and mentions(self._orders.text, text)
        ):
            origin = "result"
        return Value(sys.intern(name), checksum(text), _form(value), choice, origin, self._orders.date_pattern(text))

    def _fault(self, step: Step, given: dict[str, Any]) -> str | None:
        """The error's first clause without its values, if the agent's instructions have all its other words."""
        clause = re.split(r"[,;:(]|\.(?:\s|$)", _ERROR_LABEL.sub("", step.error or ""))[0]
        words = [word for word in clause.split() if not re.search(r"\d", word)]
        known = stems(word for name in (step.tool, *given) for word in name_words(name))
        is_plain = all(
            re.fullmatch(r"[A-Za-z][a-z']*" if at == 0 else r"[a-z']+", word)
            and any(stem(word.lower()) in allowed for allowed in (_ERROR_WORDS, known, self._instructions))
            for at, word in enumerate(words)
        )
        text = " ".join(words).lower()
        is_statement = not _FAULTS.isdisjoint(text.split()) and not ORDER.search(text) and "you" not in text
        is_fit = is_plain and is_statement and len(words) <= _MAX_ERROR_WORDS and not text.startswith("do ")
        return sys.intern(text) if is_fit else None


def _arguments(given: dict[str, Any]) -> list[tuple[str, Any]]:
    """A call's arguments, followed by the fields of those that are objects, under names such as "event.start"."""
    objects = ((name, value) for name, value in given.items() if isinstance(value, dict))
    fields = [(f"{name}.{key}", each) for name, value in objects for key, each in value.items()]
    return [(name, each) for name, each in (*given.items(), *fields) if is_name(name) and each is not None][
        :_MAX_ARGUMENTS
    ]


def _form(value: Any) -> str | None:
    if not isinstance(value, str):
        return _TYPES.get(type(value))
    if prefixed := _PREFIXED.fullmatch(value):
        return sys.intern(f"text that begins with {prefixed[1]}")
    shape = _FORM.fullmatch(value[:_MAX_COMMAND_CHARS])
    return list(_FORMS)[shape.lastindex - 1] if shape and shape.lastindex else None


def _counts(use: ToolUse, step: Step) -> bool:
    is_ours = use.name.endswith(OWN_TOOLS) or (use.result is not None and holds_recalled(use.result.text))
    return is_name(use.name) and not (is_ours or step.thinking)


def _result_text(result: Message | None) -> str:
    return without_recalled(result.text, is_result=True) if result else ""


@lru_cache(maxsize=8)
def _stems_in(text: str) -> frozenset[str]:
    return frozenset(stems(words_of(text)))


def _choices(tool: ToolDefinition, name: str) -> list[Any]:
    schema = tool.parameters
    for key in ("properties", name, "enum"):
        schema = schema.get(key) if isinstance(schema, dict) else None
    return schema if isinstance(schema, list) else []


def _command_of(step: Step, given: dict[str, Any]) -> tuple[Style, str]:
    """The call's style, and its command if the tool only passes one on, as a shell or a game does."""
    command = next((given[key] for key in _COMMAND_ARGUMENTS if key in given), None)
    if is_shell(step.tool):
        command = command or next(iter(given.values()), None)
    if isinstance(command, list) and command:
        pieces = list(map(str, command))
        command = pieces[-1] if pieces[1:2] in (["-c"], ["-lc"]) else shlex.join(pieces)
    if not isinstance(command, str) or not command.strip():
        return "tool", ""
    is_phrase = len(given) == 1 and _PHRASE.fullmatch(command)
    if is_shell(step.tool):
        line = _PREAMBLE.sub("", " ".join(command[:_CUE_CHARS].replace("\n", " ; ").split()))
        return "shell", (_REDIRECTION.sub("", line) or command.strip())[:_MAX_COMMAND_CHARS]
    return ("phrase", command[:_MAX_COMMAND_CHARS]) if is_phrase else ("tool", "")
