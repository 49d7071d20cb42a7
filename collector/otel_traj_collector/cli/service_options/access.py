"""Who may use the service."""

import click

from otel_traj_collector.access.settings import AccessSettings
from otel_traj_collector.cli.service_options.kinds import Given

OPTIONS: list[click.Parameter] = []


def read(given: Given) -> AccessSettings:
    return AccessSettings()
