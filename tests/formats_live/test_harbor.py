"""Harbor's own models accept our ATIF."""

from harbor.models.trajectories import Trajectory

from otel_traj import jsontext
from otel_traj.formats.exporters import atif
from support.interchange import recorded


def test_harbor_accepts_every_recorded_run():
    accepted = [Trajectory.model_validate_json(jsontext.dumps(atif.write(run))) for run in recorded().values()]
    assert len(accepted) > 50
    assert any(trajectory.subagent_trajectories for trajectory in accepted)
