"""What is removed before anything is stored."""

import click

from otel_traj.redaction import Redactor
from otel_traj_collector.cli.service_options.kinds import Given

OPTIONS: list[click.Parameter] = []


def read(given: Given) -> Redactor:
    return Redactor.from_environment()
