"""Numbers, times and names as people's files spell them. Each reader gives None for a missing value."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any

from otel_traj.document import format_time
from otel_traj.errors import InvalidInputError

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(.*)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})(.*)")
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
# With or without the weekday, and with the day before or after the month.
_MONTH_NAMED = re.compile(
    rf"(?:[A-Z]+,? )??(?:(\d\d?)[-. ]+)?({'|'.join(_MONTHS)})[A-Z]*[-., ]+(?(1)|(\d\d?)[-, ]+)(\d{{4}})(.*)"
)
_CLOCK = re.compile(r"[T_ ,]*(\d\d?)(:[\d:.,]+) *([AP]M)? *(?:UTC|GMT)?(.*)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_VALUE = ("", "null", "none", "nan", "n/a")


def number(value: Any, name: str) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in _NO_VALUE):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(found := float(value)):
            return found
    raise InvalidInputError(f"{name} is {value!r:.60}. Write a number such as 0.5.")


def count(value: Any, name: str) -> int | None:
    found = number(value, name)
    if found is not None and not found.is_integer():
        raise InvalidInputError(f"{name} is {value!r:.60}. Write a whole number.")
    return None if found is None else int(found)


def counts(value: Any) -> Any:
    """A copy of an object of token counts, in which those written as text are numbers."""
    if isinstance(value, dict):
        return {key: counts(item) for key, item in value.items()}
    if isinstance(value, str):
        with suppress(InvalidInputError):
            if (found := count(value, "a count")) is not None:
                return found
    return value


def label(value: Any, name: str) -> str | None:
    """An id or a name, which may have been written as a number."""
    if isinstance(value, dict | list):
        raise InvalidInputError(f"{name} is {value!r:.60}. Write it as text.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value in (None, "") else str(value)


def time(value: Any, name: str) -> str | None:
    """As the document writes times. One that has no zone is in UTC."""
    text = "" if value is None else str(value).strip()
    if text.lower() in _NO_VALUE:
        return None
    for read in (_since_1970, _as_written, parsedate_to_datetime):
        with suppress(ValueError, OverflowError, OSError):
            moment = read(text)
            return format_time(moment if isinstance(moment, int) or moment.tzinfo else moment.replace(tzinfo=UTC))
    raise InvalidInputError(f"{name} is {value!r:.60}, no clear time. Write it as 2026-01-31T09:30:00Z.")


def epoch_ns(moment: datetime) -> int:
    """One that has no zone is in UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000


def _since_1970(text: str) -> int:
    """Nanoseconds. The size tells the unit, for any time after 1973."""
    if not (found := re.fullmatch(r"(\d{9,19})(?:\.(\d+))?", text)):
        raise ValueError(text)
    whole = int(found[1])
    digits = 9 if whole < 10**11 else 6 if whole < 10**14 else 3 if whole < 10**17 else 0
    return int(found[1] + (found[2] or "").ljust(digits, "0")[:digits])


def _as_written(text: str) -> datetime:
    text = text.upper()
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if found := _YEAR_FIRST.fullmatch(text):
        year, month, day, rest = found.groups()
    elif found := _YEAR_LAST.fullmatch(text):
        day, mark, month, year, rest = found.groups()
        if mark != "." and int(day) <= 12 and int(day) != int(month):
            if int(month) <= 12:
                raise ValueError("either number may be the month")
            day, month = month, day
    elif found := _MONTH_NAMED.fullmatch(text):
        day, month, year, rest = found[1] or found[3], _MONTHS.index(found[2]) + 1, found[4], found[5]
    else:
        raise ValueError(text)
    if clock := _CLOCK.fullmatch(rest):
        hour = int(clock[1]) % 12 + 12 * (clock[3] == "PM") if clock[3] else int(clock[1])
        rest = f"T{hour:02}{clock[2]}{clock[4]}"
    return datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{rest}")
