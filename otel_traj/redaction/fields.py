"""Redacts observations and documents field by field. A field that is not named here is treated as content."""

import codecs
import re
from typing import Any, get_args

from msgspec import Struct, structs

from otel_traj import document, jsontext, observation
from otel_traj.document import Media, Message
from otel_traj.document.media import LEFT_OUT, PLACEHOLDER, Object, decoded, map_files, without_data
from otel_traj.redaction.marks import pseudonym
from otel_traj.redaction.texts import Texts

# These join, group and filter, so they get a pseudonym. So does every field that ends in _id or _ids.
_NAMES = frozenset(
    {"id", "name", "group", "tags", "service", "agent", "agent_name", "thread", "resumes", "started_runs"}
    | {"tools_used", "models", "model", "request_model", "response_model", "metric", "evaluator"}
)
# The keys of these are the user's, whatever they are called.
_FREE_FORM = frozenset({"attributes", "settings", "parameters", "options", "value", "metrics", "arguments"})

_HEX = r"[0-9a-f]{16}|[0-9a-f]{32}|[0-9a-f]{64}"
_MADE_UP_ID = re.compile(rf"{_HEX}|(?:[a-z]+-)?[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|message-\d+")
_TIME = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{5,18}(?:Z|[+-][\d:]{4,5})?")
_WORD = re.compile(r"[a-z_]{1,24}")
# Values that hold the record together and say nothing. A card number or a user's pattern could match them by chance.
_KEPT = {
    field: shape
    for shape, fields in {
        _MADE_UP_ID: "trace_id trace_ids span_id parent_id run_id run_ids started_runs step_id message_id "
        "prompt_message_ids recalled_ids copy_of_id fork_of sha256",
        re.compile(r"main|sub-\d+"): "thread",
        _TIME: "start_time end_time timestamp created_at updated_at",
        _WORD: "role sent_as type status fidelity run_type source part gaps stop_reason finish_reason modality state "
        "score_source",
    }.items()
    for field in fields.split()
}

_NAMES_A_FILE = re.compile(rb'"(?:size_bytes|media|base64)"')
_SET_ASIDE = "\0"
_LONGEST_KEY = 256
_STANDARD_BASE64 = re.compile(r"[A-Za-z0-9+/]*=*")
_SAMPLE_LENGTH = 8192
_CONTROLS = bytes(set(range(32)) - set(b"\t\n\f\r\x1b"))
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def _field_names() -> frozenset[str]:
    kinds = [*vars(document).values(), *vars(observation).values(), *get_args(document.Part)]
    return frozenset(name for kind in kinds for name in getattr(kind, "__struct_fields__", ()))


# With the keys of messages as span attributes hold them.
_FIELDS = _field_names() | {"parts", "response", "finish_reason"}


class Fields:
    """For one batch. Nothing is changed in place, and a value without a find is returned itself."""

    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._strings: dict[str, str] = {}
        # Calls share their messages, and still do afterwards.
        self.messages: dict[int, Message] = {}

    def redact(self, value: Any, field: str = "", depth: int = 0) -> Any:
        if isinstance(value, str):
            return self._string(value, field)
        if isinstance(value, Message):
            if id(value) not in self.messages:
                self.messages[id(value)] = self._struct(value, depth)
            return self.messages[id(value)]
        if isinstance(value, Struct):
            return self._struct(value, depth)
        # As long as a card number, and no time.
        is_long_number = isinstance(value, int) and value >= 10**13 and not field.endswith("_ns")
        if field in _FREE_FORM or is_long_number or depth > 16:
            return self._free_form(value)
        if isinstance(value, list | tuple):
            items = [self.redact(item, field, depth + 1) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        # One hint in a document must not cost a walk through all of it.
        if field in ("turns", "messages", "tools") and not self._texts.may_matter(jsontext.dumps(value)):
            return value
        return self._dict(value, depth) if isinstance(value, dict) else value

    def _string(self, text: str, field: str) -> str:
        if field in _KEPT and _KEPT[field].fullmatch(text):
            return text
        if (redacted := self._strings.get(text)) is None:
            redacted = self._strings[text] = self._texts.text(text)
        if redacted == text:
            return text
        return pseudonym(text) if field in _NAMES or field.endswith(("_id", "_ids")) else redacted

    def _free_form(self, value: Any) -> Any:
        """The files within it are set aside meanwhile, since a rule for text could match base64 by chance."""
        files: list[Object] = []

        def set_aside(file: Object) -> Object:
            data = file.get("data")
            if not isinstance(data, str):
                return file
            if len(data) <= _LONGEST_KEY and not re.fullmatch(PLACEHOLDER, data) and self._texts.text(data) is not data:
                return file
            files.append(file)
            return file | {"data": [_SET_ASIDE, len(files) - 1]}

        def put_back(file: Object) -> Object:
            match file.get("data"):
                case [str(tag), int(index)] if tag == _SET_ASIDE and 0 <= index < len(files):
                    return self._dict_file(file | {"data": files[index]["data"]})
            return file

        if not self._texts.may_matter(encoded := jsontext.dumps(value)):
            return value
        rest = map_files(value, set_aside) if _NAMES_A_FILE.search(encoded) else value
        result = self._texts.value(rest)
        if files and (result := map_files(result, put_back)) == value:
            return value
        return result

    def _struct(self, struct: Any, depth: int) -> Any:
        changes = {}
        for field in struct.__struct_fields__:
            if (value := getattr(struct, field)) and not isinstance(value, int):
                is_file = field == "data" and isinstance(struct, Media)
                new = self._file(value) if is_file else self.redact(value, field, depth + 1)
                if new is not value:
                    changes[field] = new
        return structs.replace(struct, **changes) if changes else struct

    def _dict(self, given: dict[str, Any], depth: int) -> dict[str, Any]:
        kind = given.get("type")
        result: dict[str, Any] = {}
        for key, value in given.items():
            if isinstance(value, str) and (kind, key) in (("media", "data"), ("base64", "data")):
                result[key] = value
            elif isinstance(value, str) and (kind, key) == ("blob", "content"):
                result[key] = self._file(value) or ""
                if value and not result[key]:
                    result |= without_data({"data": value})
            elif isinstance(value, str) and (kind, key) == ("media", "uri") and value.startswith("data:"):
                header, comma, data = value.partition(",")
                kept = self._file(data)
                result[key] = value if kept is data else kept and header + comma + kept
            elif key in _FIELDS:
                result[key] = self.redact(value, key, depth + 1)
            else:
                result |= self._free_form({key: value})
        if kind in ("media", "base64"):
            result = self._dict_file(result)
        is_same = len(result) == len(given) and all(result.get(key, result) is value for key, value in given.items())
        return given if is_same else result

    def _dict_file(self, file: Object) -> Object:
        if not isinstance(data := file.get("data"), str) or (kept := self._file(data)) is data:
            return file
        return without_data(file) if kept is None else file | {"data": kept}

    def _file(self, data: str) -> str | None:
        """Base64 is kept whole or not at all: None for a text file with a find."""
        if not data or re.fullmatch(PLACEHOLDER, data):
            return None if data == LEFT_OUT else data
        if self._texts.drops_media:
            return None
        # Most files are images, which their beginning shows.
        start = decoded(data[:_SAMPLE_LENGTH]) if len(data) > _SAMPLE_LENGTH else None
        if start and not _is_text(start):
            return data
        if (raw := decoded(data)) is None:
            return self._texts.text(data)
        if not _is_text(raw[:_SAMPLE_LENGTH]):
            # Many a key or sentence also reads as base64.
            return data if _STANDARD_BASE64.fullmatch(data) or self._texts.text(data) is data else None
        text = raw.decode("utf-16" if raw.startswith(_UTF_16) else "utf-8", "replace").replace("\0", "")
        return data if self._texts.text(text) is text else None


def _is_text(start: bytes) -> bool:
    """In any encoding. A tenth of compressed data is control characters, and a PDF only begins as text."""
    few_controls = (len(start) - len(start.translate(None, _CONTROLS))) * 50 <= len(start)
    is_utf_8 = "\ufffd" not in start.decode("utf-8", "replace")[:-1]
    return is_utf_8 or start.startswith(_UTF_16) or (few_controls and not start.startswith(b"%PDF-"))
