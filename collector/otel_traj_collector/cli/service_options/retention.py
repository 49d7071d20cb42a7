"""How long trajectories are kept."""

import click

from otel_traj_collector.cli.service_options.kinds import Given
from otel_traj_collector.retention import RetentionSettings

OPTIONS: list[click.Parameter] = []


def read(given: Given) -> RetentionSettings:
    return RetentionSettings()
