"""What may be kept of a request's settings and tool options: no credential, and no text of the conversation."""

import functools
import re
from collections.abc import Container
from typing import Any

# Keys are compared in lower case and without separators.
_SECRET = re.compile(
    r"authorization|authentication|authconfig|apiauth|credential|secret|password|connectionstring"
    r"|(?:headers|token|apikey|apikeys|apikeystring|accesskey|privatekey)$"
)
_ADDRESS = re.compile(r"(?:url|uri|endpoint|apibase)$")
# The keys in a schema are the user's field names, not settings.
_SCHEMA = re.compile(r"schema$|^(?:parameters|properties|guidedjson|inputexamples)$")
_ORIGIN = re.compile(r"([a-zA-Z][\w+.-]*://)(?:[^/?#]*@)?([^/?#]*)")
_MAX_DEPTH = 32


def read_settings(fields: dict[str, Any], read_elsewhere: Container[str]) -> dict[str, Any]:
    kept = {key: value for key, value in fields.items() if key not in read_elsewhere and value is not None}
    return _without_secrets(kept, 0)  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=1024)
def _kind_of(key: str) -> re.Pattern[str] | None:
    word = key.lower().replace("_", "").replace("-", "")
    return next((kind for kind in (_SECRET, _ADDRESS, _SCHEMA) if kind.search(word)), None)


def _without_secrets(value: Any, depth: int) -> Any:
    if not isinstance(value, dict | list):
        return value
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, list):
        return [_without_secrets(item, depth + 1) for item in value]
    kept = {}
    for key, item in value.items():
        kind = _kind_of(key)
        if kind is _SECRET and not isinstance(item, int | float):
            continue
        if kind is _ADDRESS and isinstance(item, str):
            # Hosted MCP servers put keys in the path too.
            kept[key] = origin.expand(r"\1\2") if (origin := _ORIGIN.match(item)) else re.split("[?#]", item)[0]
        else:
            kept[key] = item if kind is _SCHEMA and _is_schema(key, item) else _without_secrets(item, depth + 1)
    return kept


def _is_schema(key: str, value: Any) -> bool:
    """Azure's data sources have `parameters` too, with their key among them."""
    return key != "parameters" or (isinstance(value, dict) and "properties" in value)
