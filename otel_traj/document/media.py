"""The files within a document: where they are, and what their bytes say that they are."""

import base64
import operator
import re
from collections.abc import Callable
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from otel_traj.document.messages import SMALL_MEDIA_BYTES, Media, Message, Other, Part

Object = dict[str, Any]
_Value = TypeVar("_Value")

# So many characters of base64 tell a file's type.
HEAD_LENGTH = 16
# The `data` of a large file within the store: a token, then the file's first characters.
PLACEHOLDER = r"#([0-9a-f]{32})#([A-Za-z0-9+/]{0,16})"
# The placeholder for an uploaded file that is not kept.
LEFT_OUT = f"#{0:032}#"
_RASTER_TYPES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
    "image/avif": re.compile(rb"....ftypavif", re.DOTALL),
}


def decoded(data: str) -> bytes | None:
    """The bytes of base64 in either alphabet, with or without padding and line breaks. None for other text."""
    bare = "".join(data.split()).rstrip("=")
    try:
        return base64.b64decode(bare + "=" * (-len(bare) % 4), altchars=b"-_", validate=True)
    except ValueError:
        return None


def raster_type(data: str) -> str | None:
    """The type of image that this base64 begins as, of those that browsers show and that cannot hold a script."""
    head = decoded(data[:HEAD_LENGTH]) or b""
    return next((name for name, start in _RASTER_TYPES.items() if start.match(head)), None)


def map_files(value: _Value, change: Callable[[Object], Object]) -> _Value:
    """JSON with each object changed that is a file: a media part, or a file within a provider's own part.

    Returns `value` itself if `change` returns every file itself.
    """
    if isinstance(value, list):
        items = [map_files(item, change) for item in value]
        return value if all(map(operator.is_, items, value)) else cast(_Value, items)
    if not isinstance(value, dict):
        return value
    is_file = value.get("type") in ("media", "base64") or ("size_bytes" in value and "sha256" in value)
    if is_file and (changed := change(value)) is not value:
        return cast(_Value, changed)
    changed = {key: map_files(item, change) for key, item in value.items()}
    return value if all(map(operator.is_, changed.values(), value.values())) else cast(_Value, changed)


def with_content(file: Object, data: str | None, size_bytes: int | None, sha256: str | None) -> Object:
    """The three keys come last and in this order, which is how the store finds a file in encoded JSON."""
    content = {"data": data, "size_bytes": size_bytes, "sha256": sha256}
    rest = {key: item for key, item in file.items() if key not in content}
    return rest | {key: item for key, item in content.items() if item is not None}


def without_data(file: Object) -> Object:
    """The file's size and hash remain."""
    if not (isinstance(data := file.get("data"), str) and data):
        return file
    empty = "" if file.get("type") == "base64" else None
    if re.fullmatch(PLACEHOLDER, data):
        return with_content(file, empty, file.get("size_bytes"), file.get("sha256"))
    media = Media.from_base64("file", None, data)
    return with_content(file, empty, media.size_bytes, media.sha256)


def as_hashed(part: Part) -> Part:
    """The form that ids hash, in which size and hash stand for all but a small file. Stored ids depend on it."""
    if isinstance(part, Media) and _is_large(part.size_bytes):
        return replace(part, data=None)
    if isinstance(part, Other):
        value = map_files(part.value, lambda file: without_data(file) if _is_large(file.get("size_bytes")) else file)
        return part if value is part.value else Other(part.kind, value)
    return part


def map_parts(message: Message, change: Callable[[Part], Part]) -> Message:
    """Returns `message` itself if `change` returns every part itself."""
    content = list(map(change, message.content))
    return message if all(map(operator.is_, content, message.content)) else replace(message, content=content)


def _is_large(size_bytes: object) -> bool:
    return isinstance(size_bytes, int) and size_bytes > SMALL_MEDIA_BYTES
