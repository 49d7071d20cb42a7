"""From a query string or a JSON body to a checked input, or to a refusal that names the field."""

import json
import math
import re
from typing import Any, TypeVar, get_args

import msgspec
from fastapi import Request

from otel_traj import jsontext
from otel_traj.document import OutcomeType, Status
from otel_traj.jsontext import MAX_DEPTH
from otel_traj_collector.api.bodies import Body
from otel_traj_collector.api.inputs import Input
from otel_traj_collector.api.replies import Refusal, invalid

_CHOICES = {"status": get_args(Status), "outcome": get_args(OutcomeType)}
_COMPLAINT = re.compile(r"(?P<reason>.*) - at `\$\.(?P<field>\w+)[^`]*`", re.DOTALL)

InputT = TypeVar("InputT", bound=Input)


def from_query(request: Request, kind: type[InputT]) -> InputT:
    given: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name in given:
            raise invalid(name[:100], "give it only once")
        given[name] = value
    return from_fields(given, kind)


def from_fields(given: dict[str, str], kind: type[InputT]) -> InputT:
    return _convert(given, kind, strict=False)


def from_body(body: Body, kind: type[InputT]) -> InputT:
    content = body.content()
    try:
        given = jsontext.loads(content)
        if not isinstance(given, dict):
            raise invalid("body", "expected a JSON object")
        if None in given.values():
            _refuse_non_finite(content)
    except ValueError as error:
        raise Refusal(400, f"The body is not valid JSON: {error}.") from None
    except RecursionError:
        raise Refusal(400, f"The body is nested more than {MAX_DEPTH} levels deep.") from None
    for name, value in given.items():
        if _is_too_deep(value):
            raise invalid(name[:100], f"it is nested more than {MAX_DEPTH} levels deep")
    return _convert(given, kind, strict=True)


def _refuse_non_finite(content: bytes) -> None:
    """jsontext reads NaN as null. That suits `data`, but as a reward it would clear the one that is stored."""
    for name, value in json.loads(content.decode("utf-8", "replace"), strict=False).items():
        if isinstance(value, float) and not math.isfinite(value):
            raise invalid(name[:100], "NaN and infinity are not allowed")


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [item for each in containers for item in (each.values() if isinstance(each, dict) else each)]
    return True


def _convert(given: dict[str, Any], kind: type[InputT], *, strict: bool) -> InputT:
    for name in given:
        if name not in kind.__struct_fields__:
            raise invalid(name[:100], f"unknown field; expected one of {', '.join(kind.__struct_fields__)}")
    try:
        return msgspec.convert(given, kind, strict=strict)
    except msgspec.ValidationError as error:
        if complaint := _COMPLAINT.fullmatch(str(error)):
            field, reason = complaint["field"], complaint["reason"]
            if field in _CHOICES:
                reason = f"expected one of {', '.join(_CHOICES[field])}"
            raise invalid(field, reason[0].lower() + reason[1:]) from None
        missing = [field.name for field in msgspec.structs.fields(kind) if field.required and field.name not in given]
        raise (invalid(missing[0], "it is required") if missing else invalid("body", str(error))) from None
