"""The one notion of a failed tool call and of a failed run.

Most APIs have no flag for a tool's error, so a result also counts as failed if it reads as one. Only how a result
begins, how it ends and the top level of its JSON are read: a file or a report that mentions errors has not failed.
"""

import re
from contextlib import suppress
from typing import Any, Literal

from otel_traj import jsontext
from otel_traj.document.messages import Message

# A score under this is a failure.
GOOD_SCORE = 0.5

RunResult = Literal["failed", "passed", "undecided"]

_MAX_ERROR_CHARS = 300
_MAX_WRAPPERS = 3
_TRACEBACK = "Traceback (most recent call last):"

_NOTHING = r"(?i:none|null|nil|false|no|n/a|ok|success|no errors?|0|\d*\.\d+%?|\[\]|\{\})"
_NO_ERROR = re.compile(rf"\s*(?:{_NOTHING}\.?\s*)?")
# Listed, because "Mean error: 3" and "Last error: timeout" are findings.
_KINDS = (
    r"(?:tool|api|http|sql|database|server|client|network|connection|timeout|permission|authentication|validation"
    r"|syntax|parse|runtime|execution|request|internal(?: server)?|unexpected|unknown|fatal)"
)
_OPENINGS = (
    # "Error: ...", "requests.HTTPError: ...", "error[E0308]: ...", "fatal: ...", but not "Error: none".
    rf"(?:(?:Uncaught |Unhandled )?[\w.]{{0,80}}(?:Error|Exception)|(?i:(?:{_KINDS} )?error|exception|fatal|panic))"
    rf"(?: ?[\[(][^\n\])]{{1,40}}[\])])?(?::(?!:)| - )(?![ \t]*{_NOTHING}\.?[ \t]*(?:[\r\n,]|$))",
    r"[\w.]{0,80}(?:Error|Exception)\(['\"]",
    r"(?i:error[.!]?\s*$|\[error\]|<(?:tool_use_|tool_)?error>)",
    # "Error executing tool x: ...", but not "Error handling in Go: ...".
    r"Error (?!handling|logging|reporting|tracking|monitoring|correcting)"
    r"(?:[a-z]+ing|in|while|when|during|from|occurred)\b[^\n]{0,200}:",
    r"(?:MCP |HTTP )?[Ee]rror(?: code:?)? -?[1-9]\d{2,4}(?::| -|\s*$)|[45]\d\d (?:Client|Server) Error",
    r"HTTP(?:/[\d.]+)? [45]\d\d\b",
    r"An? (?:unexpected |internal |unknown )?(?:error|exception) (?:has )?occurred|Exception in thread ",
    r"I encountered an error\b",
    r"Failed to [a-z]|(?:Tool|Command|Request|Execution)(?: call| execution)? (?:failed|timed out)\b",
    r"(?:Exit code:?|(?:Process|Command) exited with (?:code|status)) -?[1-9]",
    r"(?:[^\n]{1,300}: )?(?:command not found|No such file or directory|Permission denied)(?:: \S{1,200})?\s*$",
    r"npm (?:ERR!|error) |ERR_PNPM_|make(?:\[\d+\])?: \*\*\* |(?:/\S{1,20}/)?\w{0,2}sh: [^\n]{1,200}: not found\s*$",
    # "Invalid date 'x'", but not "Invalid rows: 3".
    r"(?:Invalid|Unsupported|Missing required) (?:[a-z_]+ )?(?:[a-z_]*[a-rt-z]|status|address)"
    r"(?: ['\"`]|: (?!\d+\s*$)|[.,;] |\.?$)[^\n]{0,300}$",
    # A Python dict that was turned into text with str().
    rf"\{{'(?:error': (?:True|\{{'|['\"](?!{_NOTHING}?['\"]))|status': 'error'|(?:success|ok)': False)",
)
_OPENING = re.compile(r"(?:[❌⚠]\ufe0f? ?)?(?:" + "|".join(_OPENINGS) + ")")
_UNINDENTED_LINE = re.compile(r"^\S", re.MULTILINE)
_ERROR_TAG = re.compile(r"</?(?:tool_use_|tool_)?error>")

_ERROR_KEYS = ("error", "Error", "error_message", "errorMessage")
_REASON_KEYS = (*_ERROR_KEYS, "errors", "message", "detail", "reason", "stderr", "content", "text", "output")
_EXIT_KEYS = ("exit_code", "exitCode", "returncode")
# What SDKs wrap a tool's text in, where the API takes only an object.
_WRAPPER_KEYS = frozenset({"result", "output", "response", "content", "text"})


def run_failed(score: float | None, status: object) -> bool:
    """The score decides. Only a run without one goes by its status."""
    return status == "failed" if score is None else score < GOOD_SCORE


def run_result(score: float | None, status: object) -> RunResult:
    """An unscored run that neither completed nor failed, such as a cancelled one, counts in no failure rate."""
    if run_failed(score, status):
        return "failed"
    return "undecided" if score is None and status != "completed" else "passed"


def error_of(result: Message) -> str | None:
    """What went wrong in a tool's result, on one short line that may be empty. None if it did not fail."""
    if result.role != "tool":
        return None
    text = result.text.strip()
    value = _decoded(text)
    if not (result.is_error or _reads_as_error(value)):
        return None
    return jsontext.shorten(_reason(value) or text, _MAX_ERROR_CHARS)


def _decoded(text: str) -> Any:
    """An agent that passes every result through `json.dumps` makes a JSON string of an error's text."""
    if text.startswith('"'):
        with suppress(ValueError):
            text = jsontext.loads(text)
    return jsontext.parsed(text)


def _reads_as_error(value: Any) -> bool:
    value = _unwrapped(value)
    if isinstance(value, str):
        return bool(_OPENING.match(value.lstrip())) or _exception_in(value) is not None
    if not isinstance(value, dict):
        return False
    succeeded = [value[key] for key in ("success", "ok") if isinstance(value.get(key), bool)]
    status = value.get("status")
    if succeeded or status in ("success", "ok"):
        return not all(succeeded)
    codes = [value.get(key) for key in _EXIT_KEYS]
    if any(type(code) is int for code in codes):
        # Beside an exit code, `error` is only what the command wrote to standard error.
        return any(type(code) is int and code for code in codes)
    return (
        status in ("error", "ERROR")
        or value.get("isError") is True
        or value.get("is_error") is True
        or any(_states_error(value.get(key)) for key in _ERROR_KEYS)
        # As in GraphQL. Beside other findings, a list of errors is a report, such as a linter's.
        or (_states_error(value.get("errors")) and {k for k, v in value.items() if v is not None} == {"errors"})
    )


def _states_error(value: Any) -> bool:
    """A number is not enough: `"error": 0.02` is a measurement."""
    if isinstance(value, str):
        return not _NO_ERROR.fullmatch(value)
    if isinstance(value, dict):
        return any(_states_error(item) if isinstance(item, str) else item for item in value.values())
    return value is True or (isinstance(value, list) and bool(value))


def _unwrapped(value: Any) -> Any:
    for _ in range(_MAX_WRAPPERS):
        if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict) and "text" in value[0]:
            value = value[0] if value[0].get("type") == "text" else None
        if not isinstance(value, dict) or len(keys := value.keys() - {"type"}) != 1 or not keys <= _WRAPPER_KEYS:
            break
        value = jsontext.parsed(value[keys.pop()])
    return value


def _exception_in(text: str) -> str | None:
    """What a Python traceback ends on, if the text begins with one or ends with one."""
    before, found, frames = text.strip().rpartition(_TRACEBACK)
    if not found:
        return None
    line = _UNINDENTED_LINE.search(frames)
    exception = frames[line.start() :] if line else ""
    is_last = before.endswith("\n") and line and "\n" not in exception
    return exception if not before or before.startswith(_TRACEBACK) or is_last else None


def _reason(value: Any, depth: int = 0) -> str:
    """The part of an error that says what went wrong, or "" if no part stands out."""
    value = _unwrapped(value)
    if isinstance(value, str):
        return _exception_in(value) or _ERROR_TAG.sub("", value).strip()
    if depth > _MAX_WRAPPERS or not isinstance(value, list | dict):
        return ""
    inner = value[:1] if isinstance(value, list) else [value[key] for key in _REASON_KEYS if key in value]
    return next(filter(None, (_reason(item, depth + 1) for item in inner)), "")
