"""The one parser of settings: switches, durations, counts, sizes, addresses and keys.

A parser takes the text and the setting's `name`, which it puts in the SetupError for a bad value.
"""

import math
import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from otel_traj.errors import SetupError

DEFAULT_PORT = 6318
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
LOOPBACK = ("127.0.0.1", "::1", "localhost")
MIB = 2**20

_SWITCH = dict.fromkeys(("true", "1", "yes", "on"), True) | dict.fromkeys(("false", "0", "no", "off"), False)
_DAY_S = 86_400
_UNIT_S = {"ms": 0.001, "": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": _DAY_S, "w": 7 * _DAY_S}
_DURATION = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?([a-zA-Z]*)")
_LONGEST_DURATION_DAYS = 3650
_LONGEST_AGE_DAYS = 36_500
# A name or an IPv6 address. HTTP clients take more, and then the resolver raises errors that are not theirs.
_HOST = re.compile(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|.*:.*")


def text(variable: str, given: str | None = None) -> str:
    """`given`, else the environment variable, without white space around it."""
    return (os.environ.get(variable, "") if given is None else given).strip()


def variable_of(option: str) -> str:
    """OTEL_TRAJ_JUDGE_MODEL for `judge-model` or `judge_model`."""
    return "OTEL_TRAJ_" + option.upper().replace("-", "_")


def name_of(option: str) -> str:
    """Both ways to give a setting, for a message."""
    return f"--{option.replace('_', '-')} ({variable_of(option)})"


def switch(variable: str) -> bool | None:
    """None if the variable is unset or says neither on nor off. An agent must not stop for a typing error."""
    return _SWITCH.get(text(variable).lower())


def drops_media() -> bool:
    """A value that says neither on nor off counts as on, so that a typing error keeps nothing private."""
    return bool(text("OTEL_TRAJ_DROP_MEDIA")) and switch("OTEL_TRAJ_DROP_MEDIA") is not False


def duration_s(value: str, name: str, *, may_be_zero: bool = False) -> float:
    """A number without a unit is seconds."""
    number, unit = _number_and_unit(value)
    seconds = number * _UNIT_S.get(unit, math.nan)
    if not (seconds <= _LONGEST_DURATION_DAYS * _DAY_S and (seconds or may_be_zero)):
        limits = f"{'' if may_be_zero else 'above 0 and '}up to {_LONGEST_DURATION_DAYS}d"
        raise SetupError(f"{name} must be a duration such as 300, 5m or 24h, {limits}, not {value!r}.")
    return seconds


def age_s(value: str, name: str) -> float:
    """The age at which runs are deleted. It needs a clear unit: 30 hardly means half a minute, and 6m may be months."""
    number, unit = _number_and_unit(value)
    if number > 0 and unit in ("m", "M"):
        either = f"{number * 30:.10g}d or {number:.10g}min"
        raise SetupError(f"{name} cannot tell whether {value.strip()} is months or minutes. Write {either}.")
    if unit == "ms" or not (seconds := seconds_with_unit(value)):
        raise SetupError(f"{name} must be an age above 0 with its unit, such as 12h, 30d or 8w, not {value!r}.")
    if seconds > _LONGEST_AGE_DAYS * _DAY_S:
        raise SetupError(f"{name} must be at most {_LONGEST_AGE_DAYS}d, not {value!r}.")
    return seconds


def seconds_with_unit(value: str) -> float | None:
    """None for anything but a number with a unit, such as a date."""
    number, unit = _number_and_unit(value)
    return number * _UNIT_S[unit] if unit and unit in _UNIT_S else None


def count(value: str, name: str, low: int = 1, high: int = 10**15) -> int:
    if not (re.fullmatch(r"[0-9]{1,16}", value) and low <= int(value) <= high):
        raise SetupError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
    return int(value)


def share(value: str, name: str) -> float:
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number <= 1:
        raise SetupError(f"{name} must be a number from 0 to 1, not {value!r}.")
    return number


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = _HOST.fullmatch((parts.hostname or "").encode("idna").decode()) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(has_host) and url.isprintable()


def without_secrets(url: str) -> str:
    """Fit for a log: without the user, the password and the query. The URL may be malformed."""
    scheme, separator, rest = url.partition("?")[0].rpartition("://")
    return scheme + separator + rest.rpartition("@")[2]


def named_service_url(given: str | None = None) -> str | None:
    """The service's address, if the caller or the environment names one."""
    return given or os.environ.get("OTEL_TRAJ_URL") or None


def service_url(given: str | None = None) -> str:
    if not is_http_url(url := (named_service_url(given) or DEFAULT_URL).strip()):
        names = "OTEL_TRAJ_URL, --url, url= or endpoint="
        raise SetupError(f"The service's address ({names}) is no HTTP URL. It must look like {DEFAULT_URL}.")
    return url


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "otel-traj")


def service_key(given: str | None = None) -> str:
    """Empty if there is none."""
    return key(text("OTEL_TRAJ_API_KEY", given), "api_key=" if given else "OTEL_TRAJ_API_KEY")


def key(value: str, name: str) -> str:
    """The message leaves the value out, since it is a secret."""
    if not fits_a_header(value):
        raise SetupError(f"{name} holds characters that no key has. Copy the key again.")
    return value


def fits_a_header(value: str) -> bool:
    return value.isascii() and value.isprintable()


def _number_and_unit(value: str) -> tuple[float, str]:
    match = _DURATION.fullmatch(value.strip())
    return (float(match[1]), match[2]) if match else (math.nan, "")
