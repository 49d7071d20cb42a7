"""The job that links finished runs into conversations."""

import threading

from otel_traj.background.loop import Job
from otel_traj.store.db.database import Database
from otel_traj.store.records import linking


class Linking(Job):
    name = "Linking"
    logs_outages = False

    def __init__(self, database: Database) -> None:
        super().__init__()
        self._database = database

    def step(self, stopping: threading.Event) -> bool:
        return linking.link_queued(self._database)

    def is_done(self) -> bool:
        return linking.is_queue_empty(self._database)
