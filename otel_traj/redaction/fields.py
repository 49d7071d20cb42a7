"""Redacts observations and documents field by field. A field that is not named here is treated as content."""

import base64
import re
from typing import Any, get_args

from msgspec import Struct, structs

from otel_traj import document, observation
from otel_traj.document import Media, Message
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
        "prompt_message_ids recalled_ids copy_of_id sha256",
        re.compile(r"main|sub-\d+"): "thread",
        _TIME: "start_time end_time timestamp created_at updated_at",
        _WORD: "role sent_as type status fidelity run_type source part gaps stop_reason finish_reason modality state "
        "score_source",
    }.items()
    for field in fields.split()
}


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
            return self._texts.value(value)
        if isinstance(value, list | tuple):
            items = [self.redact(item, field, depth + 1) for item in value]
            return value if all(new is old for new, old in zip(items, value, strict=True)) else items
        return self._dict(value, depth) if isinstance(value, dict) else value

    def _string(self, text: str, field: str) -> str:
        if field in _KEPT and _KEPT[field].fullmatch(text):
            return text
        if (redacted := self._strings.get(text)) is None:
            redacted = self._strings[text] = self._texts.text(text)
        if redacted == text:
            return text
        return pseudonym(text) if field in _NAMES or field.endswith(("_id", "_ids")) else redacted

    def _struct(self, struct: Any, depth: int) -> Any:
        changes = {}
        for field in struct.__struct_fields__:
            if (value := getattr(struct, field)) and not isinstance(value, int):
                is_file = field == "data" and isinstance(struct, Media)
                new = self._file(value, None) if is_file else self.redact(value, field, depth + 1)
                if new is not value:
                    changes[field] = new
        return structs.replace(struct, **changes) if changes else struct

    def _dict(self, given: dict[str, Any], depth: int) -> dict[str, Any]:
        kind = given.get("type")
        file_key, no_file = ("data", None) if kind == "media" else ("content", "") if kind == "blob" else (None, None)
        result = {}
        for key, value in given.items():
            if key == file_key and isinstance(value, str):
                result[key] = self._file(value, no_file)
            elif key in _FIELDS:
                result[key] = self.redact(value, key, depth + 1)
            else:
                result |= self._texts.value({key: value})
        return given if all(result.get(key, result) is value for key, value in given.items()) else result

    def _file(self, data: str, instead: str | None) -> str | None:
        """A text file with a find is left out, as a large one is."""
        try:
            raw = base64.b64decode(data.replace("-", "+").replace("_", "/") + "==", validate=False)
            text = raw.decode()
        except ValueError:
            return data if re.fullmatch(r"[A-Za-z0-9+/]*=*", data) else self._texts.text(data)
        return data if self._texts.text(text) is text else instead
