"""`otel-traj doctor`: why is nothing showing up?"""

import sys

import click

from otel_traj_collector.cli.options import url_option
from otel_traj_collector.terminal import bold, dim, one_line, write, write_json


@click.command()
@url_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def doctor(url: str | None, as_json: bool) -> None:
    """Find out why nothing is showing up.

    Checks the service, its database, model and ports, what has arrived there, and this shell's OTEL_* settings. Each
    finding says what to do. The exit status is 1 if one is a problem.
    """
    from otel_traj_collector.doctor import examine

    findings = examine(url)
    is_well = all(finding.level != "problem" for finding in findings)
    if as_json:
        write_json({"ok": is_well, "findings": findings})
    else:
        for finding in findings:
            level = (dim if finding.level == "ok" else bold)(finding.level.ljust(8))
            write([f"{level}{finding.check:<13}{one_line(finding.message)}"])
            if finding.fix:
                write([f"{'':<21}{one_line(finding.fix)}"])
    if not is_well:
        sys.exit(1)
