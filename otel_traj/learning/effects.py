"""What a tool call does to the world, as far as a setting, an annotation, a name or a command says."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Literal

from otel_traj import settings
from otel_traj.document import ToolDefinition
from otel_traj.errors import SetupError

Effect = Literal["write", "read", "thought", "handoff", "unknown"]

STATE_TOOLS_VARIABLE = "OTEL_TRAJ_STATE_TOOLS"

_READS = """analyse analyze browse calc calculate cat check compare compute count describe diff estimate evaluate
    explain fetch find get glob goto grep head inspect list load locate look lookup ls open peek ping preview query read
    recall retrieve scan screenshot scroll search select show sleep summarise summarize translate validate verify view
    wait"""
_WRITES = """accept activate add append apply approve archive assign block book buy cancel change charge clear close
    commit copy create deactivate delete deploy destroy disable drop edit enable exchange forward grant insert install
    invite kill mark merge modify move notify overwrite patch pay place post publish purchase push put refund register
    reject remove rename replace reply reschedule reserve reset restart restore resume return revert revoke save
    schedule sell send set share start stop store submit subscribe suspend toggle transfer undo unsubscribe update
    upload upsert withdraw write"""
_VERBS: dict[str, Effect] = {**dict.fromkeys(_READS.split(), "read"), **dict.fromkeys(_WRITES.split(), "write")}
# These verbs are also nouns, as in `book_search`, so another verb in the name outranks them.
_NOUNS = re.compile(r"archive|block|book|change|charge|commit|exchange|post|refund|schedule|store|transfer")
# These verbs are taken for nouns unless they begin the name, as "list" is in `shopping_list_add`.
_LATER_NOUNS = re.compile(r"check|count|list|query|scan|search|view")
# Names in which a verb of reading misleads.
_WRITING_PHRASE = re.compile(
    r"(?:search|find) replace\b|check (?:in|out)\b(?! stock)"
    r"|open (?:an? |new )?(?:account|case|claim|dispute|issue|position|pr|pull request|ticket)$"
)

# Some agents write a name of two words as one: `webfetch`, `todowrite`.
_WORD = re.compile(
    r"(?<![A-Za-z])(?:code|multi|sequential|todo|web)(?=edit|fetch|read|search|thinking|write)"
    r"|[A-Z]+(?![a-z])|[A-Z]?[a-z]+"
)
_THOUGHT = re.compile(
    r"(sequential |deep )?(think|thinking|thought|reason|reasoning|reflect|reflection|scratchpad)( tool)?"
    r"|todo (write|read)|write todos|(update )?plan"
)
_HANDOFF = re.compile(r"(hand ?off|hand ?over|escalate)\b.*|transfer (back )?to (?!.*\b(account|bank|wallet)s?\b).*")
_SHELL = re.compile(r"\b(bash|sh|shell|terminal|powershell|cmd|command)\b")
# The arguments with which one tool offers several operations.
_OPERATION_KEYS = ("command", "action", "operation", "method")

_MAX_COMMAND_CHARS = 2000
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_HERE_DOCUMENT = re.compile(r"""<<-? ?['"]?(\w+)['"]?([^\n]*)\n.*?(?:\n\s{0,8}\1\b|\Z)""", re.DOTALL)
_CHANGING_COMMAND = re.compile(
    r"(?:^|[;&|\n]) {0,8}(?:sudo )?(rm|mv|chmod|chown|kill|git (?:commit|push|reset|revert|merge|rebase|clean)"
    r"|(?:pip|npm|apt|apt-get|cargo) (?:install|uninstall|remove|publish)"
    r"|(?:kubectl|docker|terraform|helm|systemctl) (?:apply|create|delete|destroy|rm|restart|stop))(?![\w-])"
)
_FILE_WRITE = re.compile(
    r"\bsed -i|\btee |\b(?:apply_patch|git apply|patch -)|(?<![\d>=-])>>? ?(?!/dev/|/tmp/|&)[\w./~]"
)


@dataclass(frozen=True)
class StateTools:
    """The user's setting for which tools change state. The last pattern that fits a name counts."""

    patterns: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "StateTools":
        patterns = tuple(filter(None, (pattern.strip() for pattern in text.split(","))))
        if "!" in patterns:
            raise SetupError(
                f"{settings.name_of('state_tools')} must be tool names such as 'book_*,!save_note', not {text!r}."
            )
        return cls(patterns)

    @classmethod
    def from_environment(cls) -> "StateTools":
        return cls.parse(settings.text(STATE_TOOLS_VARIABLE))

    def says(self, tool: str) -> bool | None:
        fitting = (pattern for pattern in reversed(self.patterns) if fnmatchcase(tool, pattern.removeprefix("!")))
        return next((not pattern.startswith("!") for pattern in fitting), None)


def arguments_of(given: Any) -> dict[str, Any]:
    """A call's arguments by name. A tool that takes free text gets it as `input`."""
    return given if isinstance(given, dict) else {"input": given}


def effect_of(tool: str, arguments: dict[str, Any], definition: ToolDefinition | None) -> tuple[Effect, str | None]:
    """A call's effect, and its operation if the tool has several, such as an editor's `view` or a shell's `rm`."""
    named = _read_name(tool)[1]
    if named in ("thought", "handoff"):
        return named, None
    read_only = _read_only_hint(definition)
    if read_only:
        return "read", None
    if is_shell(tool):
        return _command_effect(arguments)
    for key in _OPERATION_KEYS:
        value = arguments.get(key)
        is_word = isinstance(value, str) and len(value) <= 30 and value.isidentifier()
        if is_word and named == "unknown" and (effect := _read_name(value)[1]) in ("read", "write"):
            return effect, value
    return named if read_only is None else "write", None


def is_shell(tool: str) -> bool:
    words, named = _read_name(tool)
    return named != "read" and _SHELL.search(words) is not None


def _read_only_hint(definition: ToolDefinition | None) -> bool | None:
    """Whether MCP's annotations say that the tool only reads, in the spelling of the protocol or of its Python SDK."""
    hints = definition.options.get("annotations", definition.options) if definition else None
    if not isinstance(hints, dict):
        return None
    hint = hints.get("readOnlyHint", hints.get("read_only_hint"))
    if isinstance(hint, bool):
        return hint
    return False if hints.get("destructiveHint", hints.get("destructive_hint")) is True else None


@lru_cache(maxsize=4096)
def _read_name(name: str) -> tuple[str, Effect]:
    # An MCP server's name comes first, and says nothing of the tool.
    words = [word.lower() for word in _WORD.findall(name.rpartition("__")[2][:200])]
    text = " ".join(words)
    if _THOUGHT.fullmatch(text):
        return text, "thought"
    if _HANDOFF.fullmatch(text):
        return text, "handoff"
    verbs = [word for word in words if word in _VERBS]
    if verbs and _WRITING_PHRASE.match(" ".join(words[words.index(verbs[0]) :])):
        return text, "write"
    if not verbs or words[-1] == "editor":
        return text, "unknown"
    if {"and", "or"} & set(words) and any(_VERBS[verb] == "write" for verb in verbs):
        return text, "write"
    plain = [verb for verb in verbs if not _NOUNS.fullmatch(verb)]
    sure = [verb for verb in plain if verb == words[0] or not _LATER_NOUNS.fullmatch(verb)]
    return text, _VERBS[(sure or plain or verbs)[0]]


def _command_effect(arguments: dict[str, Any]) -> tuple[Effect, str | None]:
    given = arguments.get("command") or arguments.get("cmd") or next(iter(arguments.values()), "")
    # As a list, a command may be ["bash", "-lc", "rm x"].
    pieces = [str(piece) for piece in given] if isinstance(given, list) else [str(given)]
    command = f"{' '.join(pieces)}\n{pieces[-1] if pieces else ''}"[:_MAX_COMMAND_CHARS]
    command = _QUOTED.sub("''", _HERE_DOCUMENT.sub(r"\2", command))
    if _FILE_WRITE.search(command):
        return "write", "write a file"
    found = _CHANGING_COMMAND.search(command)
    return ("write", found[1]) if found else ("read", None)
