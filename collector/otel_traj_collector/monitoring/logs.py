"""The log of a service or worker. It never holds what an exception or another library says, which may quote a run."""

import json
import logging
import sys
import threading
import traceback
import warnings
from datetime import UTC, datetime
from pathlib import Path
from types import TracebackType

logger = logging.getLogger(__name__)

_OWN = ("otel_traj", "otel_traj_collector")
# uvicorn's warnings are fixed sentences about the protocol.
_QUOTABLE = (*_OWN, "uvicorn")
_FRAMES = 12
_CAUSES = 4


def start_logging(level: int, *, as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(as_json))
    handler.addFilter(lambda record: record.levelno >= logging.WARNING or _package(record) in _OWN)
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    # Its report of a faulty log call would print that call's arguments.
    logging.raiseExceptions = False
    for name in _OWN:
        logging.getLogger(name).setLevel(level)
    sys.excepthook = _log_uncaught
    threading.excepthook = lambda fault: _log_uncaught(fault.exc_type, fault.exc_value, fault.exc_traceback)
    sys.unraisablehook = lambda fault: _log_uncaught(fault.exc_type, fault.exc_value, fault.exc_traceback)
    warnings.showwarning = _log_warning


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        if _package(record) in _QUOTABLE:
            message = record.getMessage().rstrip()
        else:
            message = f"{record.name} reported something at {record.filename}:{record.lineno}. Its text is left out."
        fault = _types_and_places(record.exc_info[1]) if record.exc_info else ""
        if not self._as_json:
            return f"{self.formatTime(record)} {record.levelname} {message}\n{fault}".rstrip()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": message,
        }
        return json.dumps(line | ({"exception": fault} if fault else {}))


def _package(record: logging.LogRecord) -> str:
    return record.name.partition(".")[0]


def _types_and_places(error: BaseException | None) -> str:
    parts: list[str] = []
    while error is not None and len(parts) < _CAUSES:
        parts.append(f"{type(error).__name__}\n" + "".join(traceback.format_tb(error.__traceback__, limit=-_FRAMES)))
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
    return "caused by ".join(parts)


def _log_uncaught(kind: type[BaseException], error: BaseException | None, _place: TracebackType | None) -> None:
    if not issubclass(kind, SystemExit):
        logger.error("Thread %s failed. Please report this.", threading.current_thread().name, exc_info=error)


def _log_warning(
    message: Warning | str,
    category: type[Warning],
    filename: str,
    lineno: int,
    file: object = None,
    line: object = None,
) -> None:
    path = Path(filename)
    if any(folder.name in _OWN for folder in path.parents[:3]):
        logger.warning("%s", message)
    else:
        logger.warning("%s at %s:%d. Its text is left out.", category.__name__, path.name, lineno)
