"""What many runs teach: how they fail, and the rules that follow. Nothing here reads a store or asks a model.

For failure modes, start at `analyse` in `modes.py`. `digests.py` reduces each run to its `steps.py` and its
`evidence.py`, `tasks.py` groups the tries of a task, `contrast.py` compares failures with successes, and
`significance.py` tests what is found.

For rules, start at `propose` in `proposals.py`. It reads runs as `episodes.py` reduces them, and has three sources:
`corrections.py` (what people asked for), `fixes.py` (what put errors right) and `practices.py` (what successes do).
`playbook.py` revises the rules, `versions.py` keeps their history, and `trials.py` decides if a version is better.
"""

from otel_traj.learning.alignment import Pair, align
from otel_traj.learning.contrast import Departure, departure
from otel_traj.learning.digests import Digest, digest
from otel_traj.learning.effects import StateTools
from otel_traj.learning.episodes import Episode, episode
from otel_traj.learning.modes import Blame, Mode, Report, analyse
from otel_traj.learning.playbook import (
    MAX_PLAYBOOK_TOKENS,
    Edit,
    Revision,
    Rule,
    count_tokens,
    playbook_text,
    revise,
    reworded,
    without_runs,
    written_rule,
)
from otel_traj.learning.proposals import propose, with_wording
from otel_traj.learning.significance import FailureRate
from otel_traj.learning.steps import Step, steps_of
from otel_traj.learning.tasks import Task

__all__ = [
    "MAX_PLAYBOOK_TOKENS",
    "Blame",
    "Departure",
    "Digest",
    "Edit",
    "Episode",
    "FailureRate",
    "Mode",
    "Pair",
    "Report",
    "Revision",
    "Rule",
    "StateTools",
    "Step",
    "Task",
    "align",
    "analyse",
    "count_tokens",
    "departure",
    "digest",
    "episode",
    "playbook_text",
    "propose",
    "revise",
    "reworded",
    "steps_of",
    "with_wording",
    "without_runs",
    "written_rule",
]
