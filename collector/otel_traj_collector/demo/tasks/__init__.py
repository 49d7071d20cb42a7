"""The demo's tasks, one module for each agent."""

from otel_traj_collector.demo.tasks import analyst, on_call, support, travel

TASKS = [*on_call.TASKS, *support.TASKS, *analyst.TASKS, *travel.TASKS]
