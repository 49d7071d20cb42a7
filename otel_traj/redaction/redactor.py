"""The redactor: what to remove, and a method for each thing that comes in."""

import functools
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, cast

from msgspec.structs import replace

from otel_traj import jsontext
from otel_traj.document import Message, Trajectory
from otel_traj.document.messages import is_long_prompt
from otel_traj.errors import SetupError
from otel_traj.observation import ModelCall, Observation
from otel_traj.providers.outlines import holds_tokens
from otel_traj.redaction.fields import Fields
from otel_traj.redaction.marks import holds_mark
from otel_traj.redaction.patterns import Rule
from otel_traj.redaction.rules import RULES
from otel_traj.redaction.texts import Texts
from otel_traj.settings import drops_media

# These would still spell a text that was redacted.
_TOKEN_FIELDS = ("prompt_token_ids", "completion_token_ids", "logprobs")
_NO_TOKENS: dict[str, Any] = dict.fromkeys(_TOKEN_FIELDS)
_MEDIA = "media"
# A file in posted data of another shape than ours, or within a text.
_DATA_URI = Rule(_MEDIA, ";base64,", r"data:[\w.+/;=-]{0,200};base64,(?P<secret>[\w+/=-]{16,})")
_MOST_CLEAN_MESSAGES = 50_000
_ENTRY_BYTES = 500


class Redacted:
    """The messages of recent long prompts, as one redactor left them. Equal messages become one object."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self.by_text: dict[bytes, Message] = {}
        # By the id of a message before or after redaction. `originals` keeps those ids from being given out again.
        self.by_id: dict[int, Message] = {}
        self.originals: list[Message] = []
        # The ids of the results that were changed, or that hold a mark.
        self.marked: set[int] = set()


@dataclass(frozen=True)
class Redactor:
    """The result depends only on the input and these settings, and redacting it again changes nothing."""

    kinds: tuple[str, ...] = ("secrets",)
    # Text is in RE2's syntax, which cannot backtrack.
    patterns: tuple[str | re.Pattern[str], ...] = ()
    # For speed alone. Text in `patterns` needs it anyway.
    with_re2: bool = True

    @classmethod
    def from_environment(cls, kinds: str | None = None, patterns: Iterable[re.Pattern[str]] = ()) -> Self:
        """`kinds` stands in for OTEL_TRAJ_REDACT, and `patterns` add to those of the other variables."""
        get = os.environ.get
        kinds = get("OTEL_TRAJ_REDACT") if kinds is None else kinds
        read = cls.parse(kinds, get("OTEL_TRAJ_REDACT_PATTERN"), get("OTEL_TRAJ_REDACT_PATTERNS_FILE"))
        return (cls(read.kinds, (*read.patterns, *patterns)) if read.kinds else read).without_media(drops_media())

    @classmethod
    def parse(cls, kinds: str | None, pattern: str | None = None, patterns_file: str | None = None) -> Self:
        """Raises SetupError for settings that cannot work."""
        asked = set((kinds or "").lower().replace(",", " ").split())
        if asked == {"off"}:
            return cls(())
        if not asked <= {*RULES, "all"}:
            raise SetupError(
                f"OTEL_TRAJ_REDACT (--redact) takes any of {', '.join(RULES)}; or all; or off. Not {kinds!r}."
            )
        places = {"OTEL_TRAJ_REDACT_PATTERN (--redact-pattern)": pattern} if pattern else {}
        places |= _patterns_in(patterns_file) if patterns_file else {}
        for place, text in places.items():
            _compile(text, place)
        return cls(tuple(kind for kind in RULES if asked & {kind, "all"} or kind == "secrets"), tuple(places.values()))

    def without_media(self, is_asked: bool = True) -> Self:
        """Also leaves only size and hash of each image, sound and file."""
        return type(self)((*self.kinds, _MEDIA), self.patterns, self.with_re2) if is_asked else self

    def for_an_agents_threads(self) -> Self:
        """A daemon thread that is inside RE2 as Python exits aborts the process, and a fork can leave RE2 locked."""
        return type(self)(self.kinds, self.patterns, with_re2=False)

    def text(self, text: str) -> str:
        return _texts(self).text(text) if self.kinds else text

    def field(self, name: str, value: Any) -> Any:
        """`value` as the document's field `name` would hold it. The same object if nothing is found."""
        return Fields(_texts(self)).redact(value, name) if self.may_matter(value) else value

    def may_matter(self, value: Any) -> bool:
        """A quick look. False if `value` has nothing to redact, and no mark."""
        return bool(self.kinds) and _texts(self).may_matter(jsontext.dumps(value))

    def data(self, data: dict[str, Any]) -> dict[str, Any]:
        """A trajectory's `data`, of any shape."""
        return _with_altered_turns(Fields(_texts(self)).redact(data), data) if self.may_matter(data) else data

    def record(self, record: Trajectory) -> Trajectory:
        data = self.data(record.data) if isinstance(record.data, dict) else record.data
        # An id that comes from a run's is a hash already.
        is_hashed = re.fullmatch(r"trajectory-[0-9a-f-]{36}", record.id)
        rest: Trajectory = self.field("", replace(record, id="" if is_hashed else record.id, data={}))
        return replace(rest, id=rest.id or record.id, data=data)

    def batch(self, observations: list[Observation], recent: Redacted) -> list[Observation]:
        """As `observations`. Of a long prompt, only the messages that are not in `recent` are looked at."""
        prompts: dict[int, list[Message]] = {}
        rests = list(observations)
        for at, item in enumerate(observations):
            if isinstance(item, ModelCall) and item.input and is_long_prompt(item.input, item.tools):
                prompts[at], rests[at] = item.input, replace(item, input=None)
        redacted = self.observations(rests)
        for at, prompt in prompts.items():
            known = recent.by_id.get
            messages = [known(id(message)) or self._message(message, recent) for message in prompt]
            altered = recent.marked and not recent.marked.isdisjoint(map(id, messages))
            call = cast(ModelCall, replace(redacted[at], input=messages))
            redacted[at] = as_altered(call) if altered else call
        return redacted

    def _message(self, message: Message, recent: Redacted) -> Message:
        if known := recent.by_text.get(encoded := jsontext.dumps(message)):
            return known
        matters = bool(self.kinds) and _texts(self).may_matter(encoded)
        result: Message = Fields(_texts(self)).redact(message) if matters else message
        # In this order, another thread never finds a message without its mark.
        recent.originals += message, result
        if matters and (result is not message or holds_mark([message])):
            recent.marked.add(id(result))
        recent.by_text[encoded] = recent.by_id[id(message)] = recent.by_id[id(result)] = result
        recent.size_bytes += len(encoded) * (1 if result is message else 3) + _ENTRY_BYTES
        return result

    def observations(self, observations: list[Observation], clean: set[int] | None = None) -> list[Observation]:
        """`clean` keeps the hashes of messages with nothing to redact, for a caller whose batches repeat them."""
        if not self.kinds:
            return observations
        # Every call repeats the history, so each message is looked at once, apart from the calls.
        messages: dict[int, Message] = {}
        rests: list[Observation] = []
        for item in observations:
            if isinstance(item, ModelCall):
                if item.previous_response_id:
                    # They spell a history that the provider kept, and that cannot be checked here.
                    item.prompt_token_ids = None
                if item.input:
                    for message in item.input:
                        messages[id(message)] = message
                    item = replace(item, input=None)
            rests.append(item)
        if clean is None and not self.may_matter((rests, list(messages.values()))):
            return observations
        fields = Fields(_texts(self))
        clean = set() if clean is None else clean
        marked = {key for key, message in messages.items() if self._is_marked(message, fields, clean)}
        return [self._observation(*pair, fields, marked) for pair in zip(observations, rests, strict=True)]

    def _is_marked(self, message: Message, fields: Fields, clean: set[int]) -> bool:
        if (key := hash(encoded := jsontext.dumps(message))) not in clean:
            if _texts(self).may_matter(encoded) and (fields.redact(message) is not message or holds_mark([message])):
                return True
            if len(clean) >= _MOST_CLEAN_MESSAGES:
                clean.clear()
            clean.add(key)
        fields.messages[id(message)] = message
        return False

    def _observation(self, item: Observation, rest: Observation, fields: Fields, marked: set[int]) -> Observation:
        matters = self.may_matter(rest)
        new: Observation = fields.redact(rest) if matters else rest
        if not isinstance(item, ModelCall) or not isinstance(new, ModelCall):
            return new
        if item.input:
            new.input = [fields.messages[id(message)] for message in item.input]
        altered = not marked.isdisjoint(map(id, item.input or ())) or (
            matters and (new.output is not item.output or holds_mark([new.output, new.other_choices, new.tools]))
        )
        return as_altered(new, is_reply_changed=new.output is not item.output) if altered else new


def as_altered(call: ModelCall, *, is_reply_changed: bool = False) -> ModelCall:
    """Without the tokens, which would spell what was removed."""
    is_reply_changed = is_reply_changed or holds_mark([call.output, call.other_choices])
    outline = None if is_reply_changed or holds_tokens(call.reply_outline) else call.reply_outline
    return replace(call, altered=True, reply_outline=outline, **_NO_TOKENS)


@functools.lru_cache(maxsize=16)
def _texts(redactor: Redactor) -> Texts:
    own = [_compile(each, "A pattern") if isinstance(each, str) else each for each in redactor.patterns]
    rules = [rule for kind in redactor.kinds for rule in ([_DATA_URI] if kind == _MEDIA else RULES[kind])]
    return Texts(rules, own, redactor.with_re2, drops_media=_MEDIA in redactor.kinds)


def _patterns_in(path: str) -> dict[str, str]:
    try:
        text = Path(path).expanduser().read_text("utf-8", "surrogateescape")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}. Check OTEL_TRAJ_REDACT_PATTERNS_FILE.") from None
    # A line in UTF-16, or behind the byte-order mark of a joined file, would be a valid pattern that matches nothing.
    if jsontext.plain_text(text) != text:
        raise SetupError(f"Cannot read {path}: not all of it is UTF-8. Save the patterns as UTF-8.")
    numbered = enumerate(map(str.strip, text.replace("\ufeff", "").splitlines()), 1)
    return {f"{path}, line {number},": line for number, line in numbered if line and not line.startswith("#")}


def _compile(pattern: str, place: str) -> Any:
    try:
        import re2
        from re2 import Options
    except ImportError:
        raise SetupError("Your own redaction patterns need RE2. Run: pip install google-re2") from None
    options = Options()
    options.log_errors = False
    try:
        compiled = re2.compile(jsontext.valid_text(pattern), options)
    except re2.error as error:
        # The rest of the message quotes the pattern, which may itself be a secret.
        reason = error.args[0].decode("utf-8", "replace").partition(":")[0]
        raise SetupError(f"{place} is no RE2 pattern ({reason}). RE2 has no lookaround or backreference.") from None
    if compiled.search(""):
        raise SetupError(f"{place} matches empty text. Make it match at least one character.")
    return compiled


def _with_altered_turns(data: dict[str, Any], before: dict[str, Any]) -> dict[str, Any]:
    """Marks redacted turns as altered, and drops their token ids. `data` was `before`, and may have any shape."""
    turns = data.get("turns")
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        return data
    if data is before and not holds_mark([data]):
        return data
    in_tools = holds_mark([data.get("tools")])
    marked_threads: set[str] = set()
    marked_ids: set[str] = set()
    result = []
    for turn, earlier in zip(turns, before["turns"], strict=True):
        thread = str(turn.get("thread", "main"))
        messages, originals = _messages(turn), _messages(earlier)
        marked = [new is not old or holds_mark([new]) for new, old in zip(messages, originals, strict=True)]
        marked_ids |= {str(m.get("message_id")) for m, is_marked in zip(messages, marked, strict=True) if is_marked}
        if isinstance(prompt := turn.get("prompt_message_ids"), list):
            marked_threads.discard(thread)
            if not marked_ids.isdisjoint(map(str, prompt)):
                marked_threads.add(thread)
        # The results after the reply belong to the next prompt.
        replies = (at for at, m in enumerate(messages) if m.get("role") == "assistant" and not m.get("context"))
        reply_at = next(replies, len(messages))
        seen = marked[: reply_at + 1]
        if in_tools or thread in marked_threads or any(seen) or holds_mark([turn.get("other_choices")]):
            turn = {key: value for key, value in turn.items() if key not in _TOKEN_FIELDS}
            if any(seen[reply_at:]) or turn.get("other_choices") or holds_tokens(turn.get("reply_outline")):
                turn.pop("reply_outline", None)
            if turn.get("fidelity", "exact") == "exact":
                turn["fidelity"] = "altered"
        if any(marked):
            marked_threads.add(thread)
        result.append(turn)
    if result == turns:
        return data
    metadata = data.get("metadata")
    if isinstance(metadata, dict) and isinstance(gaps := metadata.get("gaps"), list) and "altered_content" not in gaps:
        data = data | {"metadata": metadata | {"gaps": sorted([*gaps, "altered_content"], key=str)}}
    return data | {"turns": result}


def _messages(turn: dict[str, Any]) -> list[dict[str, Any]]:
    messages = turn.get("messages")
    return [message for message in messages if isinstance(message, dict)] if isinstance(messages, list) else []
