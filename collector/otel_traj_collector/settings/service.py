"""The service's settings. This module needs nothing from the [server] extra."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from otel_traj.document.scores import RewardRange
from otel_traj.errors import SetupError
from otel_traj.redaction import Redactor
from otel_traj.settings import DEFAULT_PORT, is_http_url
from otel_traj.store.limits import Limits
from otel_traj_collector.settings.access import AccessSettings

if TYPE_CHECKING:
    from otel_traj.judge.settings import JudgeSettings

DEFAULT_GRPC_PORT = 6317
MAX_PORT = 65_535


@dataclass(frozen=True)
class RetentionSettings:
    """Each rule maps organisations to values. The key None stands for all others, and the value None for no rule."""

    older_than_s: Mapping[str | None, float | None] = field(default_factory=dict)
    keep: Mapping[str | None, int | None] = field(default_factory=dict)
    below_score: Mapping[str | None, float | None] = field(default_factory=dict)
    interval_s: float = 600


@dataclass(frozen=True)
class Settings:
    """Port 0 is any free one; gRPC port 0 is none. Without `database_url`, PostgreSQL runs embedded in `data_dir`."""

    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    grpc_port: int = 0
    data_dir: Path | None = None
    database_url: str | None = field(default=None, repr=False)  # It may hold a password.
    processing: bool = True
    workers: int = 1
    drain_s: float = 20
    access: AccessSettings = field(default_factory=AccessSettings)
    redactor: Redactor = field(default_factory=Redactor.from_environment)
    retention: RetentionSettings = field(default_factory=RetentionSettings)
    limits: Limits = field(default_factory=Limits)
    reward_range: RewardRange = field(default_factory=RewardRange)
    idle_s: float = 300
    revision_window_s: float = 86_400
    trace_url: str | None = None
    # These three default to what the environment names.
    embedding_model: str | None = None
    embedding_base_url: str | None = field(default=None, repr=False)
    judge: "JudgeSettings | None" = None

    def __post_init__(self) -> None:
        if not self.host:
            raise SetupError("--host is empty. Give an address such as 127.0.0.1.")
        if self.port and self.port == self.grpc_port:
            raise SetupError("--port and --grpc-port are the same. Change one of them.")
        if self.revision_window_s < self.idle_s:
            raise SetupError("--revision-window is shorter than --idle-timeout. Raise the one or lower the other.")
        if self.trace_url is not None and not _is_trace_url(self.trace_url):
            raise SetupError(
                "--trace-url (OTEL_TRAJ_TRACE_URL) must be an http or https address with no password and with "
                "{trace_id} after its host, such as http://localhost:16686/trace/{trace_id}."
            )

    @property
    def grace_s(self) -> int:
        """The part of `drain_s` that requests in flight get."""
        return max(1, int(self.drain_s / 2))


def _is_trace_url(template: str) -> bool:
    return is_http_url(template) and "{trace_id}" in template and not re.search(r"[@{}]", urlsplit(template).netloc)
