"""`python -m otel_traj_collector` is the same program as `otel-traj`."""

from otel_traj_collector.cli import main

main()
