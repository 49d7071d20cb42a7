"""Which judge to ask, and how much."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

from otel_traj import settings
from otel_traj.errors import SetupError
from otel_traj.llm.endpoint import key_for, url_for

NO_JUDGE = "No judge is named. Start the service with --judge-model or OTEL_TRAJ_JUDGE_MODEL."

_Value = TypeVar("_Value")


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
        if not (api_key or base_url or settings.text("OPENAI_BASE_URL")):
            raise SetupError("The judge needs OTEL_TRAJ_JUDGE_API_KEY, or OTEL_TRAJ_JUDGE_BASE_URL for another server.")
        if not settings.is_http_url(url_for(base_url)):
            raise SetupError(f"{_name('base_url')}, else OPENAI_BASE_URL, must look like http://127.0.0.1:8000/v1.")
        return cls(
            model=model,
            base_url=base_url,
            api_key=api_key and settings.key(api_key, "OTEL_TRAJ_JUDGE_API_KEY, else OPENAI_API_KEY,"),
            rubric=given.rubric(),
            concurrency=given.parsed("concurrency", partial(settings.count, high=256), cls.concurrency),
            sample_rate=given.parsed("sample_rate", settings.share, cls.sample_rate),
            daily_tokens=given.parsed("daily_tokens", partial(settings.count, low=0), None),
            max_input_tokens=given.parsed(
                "max_input_tokens", partial(settings.count, low=1500, high=10**7), cls.max_input_tokens
            ),
            timeout_s=given.parsed("timeout", settings.duration_s, cls.timeout_s),
        )


@dataclass(frozen=True)
class _Given:
    options: Mapping[str, str | None]

    def text(self, name: str) -> str:
        return settings.text(settings.variable_of(f"judge_{name}"), self.options.get(f"judge_{name}"))

    def parsed(self, name: str, parse: Callable[[str, str], _Value], default: _Value) -> _Value:
        return parse(text, _name(name)) if (text := self.text(name)) else default

    def rubric(self) -> str | None:
        text, path = self.text("rubric"), self.text("rubric_file")
        if text and path:
            raise SetupError(f"Give {_name('rubric')} or {_name('rubric_file')}, not both.")
        try:
            return (Path(path).expanduser().read_text(encoding="utf-8-sig").strip() if path else text) or None
        except (OSError, UnicodeError):
            raise SetupError(f"Cannot read {path!r}. Give {_name('rubric_file')} a text file in UTF-8.") from None


def _name(name: str) -> str:
    return settings.name_of(f"judge_{name}")
