"""Tells the ids and times that are new in every run from those that are data, such as the date of a flight.

Requests are looked up with all of them masked. Each pair of a recorded and a given one is then judged by `Judge`.
"""

import functools
import re
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from otel_traj.replay.recording import RecordedCall

# In JSON text, a line break is a backslash and a letter.
_START = r"(?:(?<![^\W_])|(?<=\\[nrt]))"
_ID = re.compile(
    rf"{_START}(?:(?i:[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})"
    r"|(?=\d*[a-f])[0-9a-f]{32}"
    r"|(?:call|toolu|srvtoolu|tooluse|fc|rs|ws|msg|resp|req|chatcmpl)[_-](?=[\w-]{0,40}[\dA-Z])[\w-]{16,}"
    r"|(?<= at )0x[0-9a-f]{6,16})(?![^\W_])"
)
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?|Sep(?:t|tember)?"
    r"|Oct(?:ober)?|Nov(?:ember)?|Dec(?:ember)?)\.?"
)
_WEEKDAY = r"(?:Mon|Tues?|Wed(?:nes)?|Thu(?:rs)?|Fri|Sat(?:ur)?|Sun)(?:day)?"
_YEAR, _DAY = r"(?:19|20)\d\d", r"[0-3]?\d(?:st|nd|rd|th)?"
_CLOCK = (
    r"(?:[0-2]\d:[0-5]\d|\d:[0-5]\d(?=:[0-5]\d| ?[AaPp][Mm]\b))(?::[0-6]\d(?:\.\d{1,9})?)?"
    r"(?: ?[AaPp][Mm]\b)?(?:Z|[+-]\d\d:?\d\d)?"
)
_DATE = (
    rf"{_YEAR}-[01]\d-[0-3]\d|{_YEAR}/[01]?\d/[0-3]?\d|[0-3]?\d/[0-3]?\d/{_YEAR}|[0-3]?\d\.[01]?\d\.{_YEAR}"
    rf"|{_MONTH}  ?{_DAY}(?: {_CLOCK}(?: [A-Z]{{3,4}})?)?,? {_YEAR}|{_DAY} {_MONTH},? {_YEAR}|{_MONTH} {_YEAR}"
    rf"|{_MONTH} {_DAY}|{_YEAR}[01]\d[0-3]\dT\d{{6}}Z?"
)
# A date inside a longer name, such as INV-2026-01-15 or 2026-01-15-7, is part of that name and is not masked.
_TIME = re.compile(
    rf"{_START}(?<!\w[-_/])(?:(?:{_WEEKDAY},? )?(?:{_DATE})(?:[T ]{_CLOCK})?(?:,? \(?{_WEEKDAY}\b\)?)?|{_CLOCK}"
    rf"|1[5-9]\d{{8}}\.\d{{3,9}}|datetime\.date(?:time)?\([\d, ]*\d)(?!\w|-\d)"
)
# A bare number counts as a time only after a name that says so, such as `created_at` or `elapsed`.
_NAMED_TIME = re.compile(
    r"""((?:(?i:time|timestamp|created|updated|_at|\bts|\bnow)|At)\\*["']? ?[:=] ?)1[5-9]\d{8}(?:\d{3}){0,3}\b"""
    r"""|((?i:elapsed|latency)\w{0,8}\\*["']? ?[:=] ?)\d[\d.e-]*"""
)
# Lines without a digit are spared the patterns above, which are slow.
_DIGIT = re.compile(r"\d")

# Words such as "Today's date is" and "created_at" show that the time after them was read from the clock.
_JOINING = r"[\W_]*+(?:(?:is|at|on|date|time|day|and|utc|local|s|n)[\W_]*+)*\Z"
_CLOCK_WORDS = re.compile(
    r"(?:(?<![a-z])|(?<=\\n))(?:(?<!is )(?<!are )now|today|current(?:ly)?|timestamp|ts|as of|created|updated|generated"
    rf"|fetched|retrieved|logged|the (?:time|date) is|(?:time|date|it) is now){_JOINING}",
    re.IGNORECASE,
)
_CLOCK_WORDS_WITHIN = 48
_CLOCK_FIELDS = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?(z|[+-]\d\d:?\d\d)?", re.IGNORECASE)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_HOUR_S, _DAY_S = 3600, 86400
# A program reads the clock a while before its first call, and may round to minutes.
_MARGIN_S = 120
# The furthest that a local time is from UTC.
_ZONE_S = 14 * _HOUR_S


class Masked(NamedTuple):
    kind: Literal["id", "time", "clock"]
    text: str


class _Time(NamedTuple):
    """A date or a time as it is written, in seconds since 1970 as if its zone were UTC."""

    seconds: float
    # How long a period it names: a day for a date, a month for "May 2026".
    length_s: int
    # How often the same text comes round again: daily for "10:30", yearly for "May 5".
    period_s: int | None
    is_timestamp: bool


def without_ids_and_times(text: str) -> str:
    return _split(text)[0]


@functools.lru_cache(maxsize=8192)
def _split(text: str) -> tuple[str, tuple[Masked, ...]]:
    found: list[Masked] = []

    def mask_id(match: re.Match[str]) -> str:
        found.append(Masked("id", match[0]))
        return "<id>"

    def mask_time(match: re.Match[str]) -> str:
        name = (match[1] or match[2]) if match.re is _NAMED_TIME else ""
        start = match.start() + len(name)
        # Earlier times are removed, so that in "Today is May 5, 9:05" the word "Today" also applies to 9:05.
        before = _TIME.sub("", match.string[max(0, start - _CLOCK_WORDS_WITHIN) : start])
        is_clock = (name and match[2]) or _CLOCK_WORDS.search(before)
        found.append(Masked("clock" if is_clock else "time", match[0][len(name) :]))
        return f"{name}<time>"

    def masked(line: str) -> str:
        return _NAMED_TIME.sub(mask_time, _TIME.sub(mask_time, _ID.sub(mask_id, line)))

    return "\n".join(masked(line) if _DIGIT.search(line) else line for line in text.split("\n")), tuple(found)


class Judge:
    """Decides, for one replay, whether an id or a time that differs from the record is a real change.

    With "ids" or "times" in `ignore`, no difference of that kind is.
    """

    def __init__(self, calls: Sequence[RecordedCall], ignore: Collection[str]) -> None:
        self._ignore = ignore
        self._began = time.time()
        self._periods: dict[str, tuple[float, float]] = {}
        self._known_ids: set[str] = set()
        self._argument_ids: set[str] = set()
        # A later run's history repeats the times that an earlier run read.
        self._moved: set[tuple[str, str]] = set()
        for call in calls:
            for written in filter(None, (call.turn.start_time, call.turn.end_time)):
                with suppress(ValueError):
                    at = datetime.fromisoformat(written).timestamp()
                    first, last = self._periods.get(call.trajectory_id, (at, at))
                    self._periods[call.trajectory_id] = min(first, at), max(last, at)
            for message in call.turn.messages:
                self._known_ids.update(_ids(message.text))
                self._argument_ids.update(*(_ids(each.function.arguments) for each in message.tool_calls))
        self._known_ids |= self._argument_ids

    def changes(self, call: RecordedCall, recorded: str, given: str, *, is_request: bool) -> list[tuple[str, str]]:
        """The ids and times that count as changed, for texts that are the same without them.

        `is_request` says that the text asks for something: it is a user's message, or a tool's arguments.
        """
        if recorded == given:
            return []
        olds, news = _split(recorded)[1], _split(given)[1]
        changed, at = [], 0
        for left, old in zip(range(len(olds), 0, -1), olds, strict=True):
            # The given text may have more ids and times than the record, from which redaction may have removed some.
            choices = range(at, len(news) - left + 1)
            fitting = next((n for n in choices if self._is_same(call, old, news[n], is_request)), None)
            if fitting is None and choices:
                changed.append((old.text, news[at].text))
            at = 1 + (at if fitting is None else fitting)
        return changed

    def _is_same(self, call: RecordedCall, old: Masked, new: Masked, is_request: bool) -> bool:
        if old.text == new.text or ("ids" if old.kind == "id" else "times") in self._ignore:
            return True
        if "id" in (old.kind, new.kind):
            # The new id is data if the record knows it, since a fresh one would be unknown. It is also data if it takes
            # the place, in a request, of an id that the recorded tool calls act on.
            is_data = new.text in self._known_ids or (is_request and old.text in self._argument_ids)
            return old.kind == new.kind and not is_data
        if old.kind == "clock" or (old.text, new.text) in self._moved:
            return True
        first, last = self._periods.get(call.trajectory_id, (self._began, self._began))
        if any(self._follows_clock(a, b, first, last) for a in _times(old.text) for b in _times(new.text)):
            self._moved.add((old.text, new.text))
            return True
        return False

    def _follows_clock(self, old: _Time, new: _Time, first: float, last: float) -> bool:
        """Whether the passing of time explains why `old` became `new`.

        `first` and `last` are the recorded run's start and end.
        """
        if old.is_timestamp and old.seconds <= last + _ZONE_S:
            return True
        now = time.time()

        def is_within(value: float, low: float, high: float) -> bool:
            low, high = low - _MARGIN_S, high + _MARGIN_S
            return (value - low) % old.period_s <= high - low if old.period_s else low <= value <= high

        # Either each value was the current time in its own run. An older recording may come from another zone.
        zones = (0, time.localtime(now).tm_gmtoff)
        doubt = _ZONE_S if self._began - last > _MARGIN_S else 0
        was_then = any(is_within(old.seconds - zone, first - old.length_s - doubt, last + doubt) for zone in zones)
        if was_then and any(is_within(new.seconds - zone, self._began - new.length_s, now) for zone in zones):
            return True
        # Or the value moved as far as the clock did, as "in three days" does. Summer time may shift it an hour.
        least, most = self._began - last, now - first
        leeway = min(old.length_s, max(0, least) / 2)
        hours = (0, -_HOUR_S, _HOUR_S) if least > _DAY_S else (0,)
        return any(is_within(new.seconds - old.seconds + hour, least - leeway, most + leeway) for hour in hours)


def _ids(text: str) -> list[str]:
    return [each.text for each in _split(text)[1] if each.kind == "id"]


def _times(text: str) -> Iterator[_Time]:
    """The ways to read a date or a time: two if day and month could be swapped, none if the date does not exist."""
    if re.fullmatch(r"\d{10,}(?:\.\d+)?", text):
        seconds = float(f"{text[:10]}.{text[10:].lstrip('.')}0")
        yield _Time(seconds, 0, None, seconds % 60 != 0)
        return
    text = re.sub(r"(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", r"\1-\2-\3 \4:\5:\6", text)
    text = re.sub(r"(\(\d+, \d+, \d+), (\d+), (\d+)(?:, (\d+))?.*", _as_clock, text)
    of_day, is_timestamp = 0.0, False
    if clock := _CLOCK_FIELDS.search(text):
        hour, minute, second = int(clock[1]), int(clock[2]), float(clock[3] or 0)
        if clock[4]:
            hour = hour % 12 + 12 * (clock[4].lower() == "pm")
        of_day = hour * _HOUR_S + minute * 60 + second
        # People plan in whole minutes, or up to 23:59:59.
        is_timestamp = bool(clock[3] and (second or clock[5]) and (minute, second) != (59, 59))
        text = text.replace(clock[0], " ")
    numbers = [int(digits) for digits in re.findall(r"\d+", text)]
    if not numbers:
        yield _Time(of_day, 0, _DAY_S, is_timestamp)
        return
    year = next((number for number in numbers if number > 99), None)
    rest = [number for number in numbers if number <= 99]
    if month := re.search(_MONTH, text):
        dates = [(_MONTHS.index(month[0][:3].lower()) + 1, rest[0] if rest else 1)]
    else:
        dates = [(a, b) for a, b in (rest, rest[::-1])[: 1 if numbers[0] == year else 2]] if len(rest) == 2 else []
    for month_number, day in dates:
        with suppress(ValueError):
            midnight = datetime(year or datetime.now(UTC).year, month_number, day, tzinfo=UTC).timestamp()
            length_s = 0 if clock else _DAY_S if rest else 31 * _DAY_S
            yield _Time(midnight + of_day, length_s, None if year else 365 * _DAY_S, is_timestamp)


def _as_clock(fields: re.Match[str]) -> str:
    """Rewrites the hour, minute and second in the `repr()` of a datetime as hh:mm:ss."""
    return f"{fields[1]} {fields[2]}:{int(fields[3]):02}:{int(fields[4] or 0):02}"
