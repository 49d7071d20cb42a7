"""Protobuf refuses a whole request over one string that is not UTF-8, which Go and JavaScript senders let through."""

import re
from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_SURROGATES = re.compile(rb"(?:\xed[\xa0-\xbf][\x80-\xbf])+")


def with_valid_text(descriptor: Any, body: bytes) -> bytes:
    """`body` with U+FFFD for whatever is not UTF-8 in its strings. Raises DecodeError if it has other faults."""
    message = _type_with_bytes_for_text(descriptor).FromString(body)
    _mend(message, descriptor)
    mended: bytes = message.SerializeToString()
    return mended


@cache
def _type_with_bytes_for_text(descriptor: Any) -> Any:
    pool, added = descriptor_pool.DescriptorPool(), set()

    def loosen(message_types: Any) -> None:
        for message_type in message_types:
            loosen(message_type.nested_type)
            for field in message_type.field:
                if field.type == field.TYPE_STRING:
                    field.type = field.TYPE_BYTES

    def add(file: Any) -> None:
        if file.name not in added:
            added.add(file.name)
            for dependency in file.dependencies:
                add(dependency)
            copy = descriptor_pb2.FileDescriptorProto.FromString(file.serialized_pb)
            loosen(copy.message_type)
            pool.Add(copy)

    add(descriptor.file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(descriptor.full_name))


def _mend(message: Any, descriptor: Any) -> None:
    for loose_field, value in message.ListFields():
        field = descriptor.fields_by_number[loose_field.number]
        if field.type == field.TYPE_MESSAGE:
            for item in [value] if hasattr(value, "ListFields") else value:
                _mend(item, field.message_type)
        elif field.type == field.TYPE_STRING and isinstance(value, bytes):
            setattr(message, field.name, _utf8(value))
        elif field.type == field.TYPE_STRING:
            value[:] = [_utf8(item) for item in value]


def _utf8(raw: bytes) -> bytes:
    def joined(match: re.Match[bytes]) -> bytes:
        units = match[0].decode("utf-8", "surrogatepass").encode("utf-16", "surrogatepass")
        return units.decode("utf-16", "replace").encode()

    return _SURROGATES.sub(joined, raw).decode("utf-8", "replace").encode()
