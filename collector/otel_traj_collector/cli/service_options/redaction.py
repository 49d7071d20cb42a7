"""What is removed before anything is stored."""

import click

from otel_traj.redaction import Redactor
from otel_traj_collector.cli.service_options.kinds import Given, option

OPTIONS: list[click.Parameter] = [
    option("redact", "KINDS", "secrets", "What to remove beside secrets: email, phone, card or all. Or off."),
    option("redact-pattern", "REGEX", None, "Also remove what this RE2 pattern matches."),
    option("redact-patterns-file", "FILE", None, "Also remove what these patterns match, one a line."),
]


def read(given: Given) -> Redactor:
    return Redactor.parse(given["redact"], given["redact_pattern"], given["redact_patterns_file"])
