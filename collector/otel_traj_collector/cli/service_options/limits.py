"""How much the service takes on."""

import click

from otel_traj.store.limits import Limits
from otel_traj_collector.cli.service_options.kinds import Given

OPTIONS: list[click.Parameter] = []


def read(given: Given) -> Limits:
    return Limits()
