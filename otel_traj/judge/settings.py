"""Which judge to ask, and how much."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from otel_traj.errors import SetupError
from otel_traj.llm import key_for, url_for

NO_JUDGE = "No judge is named. Start the service with --judge-model or OTEL_TRAJ_JUDGE_MODEL."

_UNIT_S = {"ms": 0.001, "": 1, "s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class JudgeSettings:
    """Without `model` nothing is judged, and no conversation leaves the service."""

    model: str | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    rubric: str | None = None
    concurrency: int = 4
    sample_rate: float = 1.0
    daily_tokens: int | None = None
    max_input_tokens: int = 24_000
    timeout_s: float = 120

    @classmethod
    def read(cls, options: Mapping[str, str | None] | None = None) -> Self:
        """From options such as `judge_model`, else from variables such as OTEL_TRAJ_JUDGE_MODEL."""
        given = _Given(options or {})
        if not (model := given.text("model")):
            return cls()
        base_url = given.text("base_url") or None
        api_key = key_for(base_url, given.text("api_key"))
        if not (api_key or base_url or os.environ.get("OPENAI_BASE_URL", "").strip()):
            raise SetupError("The judge needs OTEL_TRAJ_JUDGE_API_KEY, or OTEL_TRAJ_JUDGE_BASE_URL for another server.")
        if not _is_url(url_for(base_url)):
            raise SetupError(f"{_name('base_url')}, else OPENAI_BASE_URL, must look like http://127.0.0.1:8000/v1.")
        if api_key and not (api_key.isascii() and api_key.isprintable()):
            raise SetupError("The judge's key has characters that no key has. Check OTEL_TRAJ_JUDGE_API_KEY.")
        return cls(
            model=model,
            base_url=base_url,
            api_key=api_key,
            rubric=given.rubric(),
            concurrency=given.count("concurrency", 1, 256) or cls.concurrency,
            sample_rate=given.share("sample_rate", cls.sample_rate),
            daily_tokens=given.count("daily_tokens", 0, 10**15),
            max_input_tokens=given.count("max_input_tokens", 1500, 10**7) or cls.max_input_tokens,
            timeout_s=given.seconds("timeout") or cls.timeout_s,
        )


@dataclass(frozen=True)
class _Given:
    options: Mapping[str, str | None]

    def text(self, name: str) -> str:
        option = self.options.get(f"judge_{name}")
        return (os.environ.get(f"OTEL_TRAJ_JUDGE_{name.upper()}", "") if option is None else option).strip()

    def count(self, name: str, low: int, high: int) -> int | None:
        if not (text := self.text(name)):
            return None
        if not (re.fullmatch(r"[0-9]{1,16}", text) and low <= int(text) <= high):
            raise SetupError(f"{_name(name)} must be a whole number from {low} to {high}, not {text!r}.")
        return int(text)

    def share(self, name: str, default: float) -> float:
        try:
            share = float(self.text(name) or default)
        except ValueError:
            share = math.nan
        if not 0 <= share <= 1:
            raise SetupError(f"{_name(name)} must be a number from 0 to 1, not {self.text(name)!r}.")
        return share

    def seconds(self, name: str) -> float | None:
        if not (text := self.text(name)):
            return None
        match = re.fullmatch(r"([0-9]{1,6}(?:\.[0-9]+)?) ?(ms|s|m|h|)", text)
        if not match or not float(match[1]):
            raise SetupError(f"{_name(name)} must be a duration above 0, such as 90 or 5m, not {text!r}.")
        return float(match[1]) * _UNIT_S[match[2]]

    def rubric(self) -> str | None:
        text, path = self.text("rubric"), self.text("rubric_file")
        if text and path:
            raise SetupError(f"Give {_name('rubric')} or {_name('rubric_file')}, not both.")
        try:
            return (Path(path).expanduser().read_text(encoding="utf-8-sig").strip() if path else text) or None
        except (OSError, UnicodeError):
            raise SetupError(f"Cannot read {path!r}. Give {_name('rubric_file')} a text file in UTF-8.") from None


def _name(name: str) -> str:
    return f"--judge-{name.replace('_', '-')} (OTEL_TRAJ_JUDGE_{name.upper()})"


def _is_url(text: str) -> bool:
    try:
        parts = urlsplit(text)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
