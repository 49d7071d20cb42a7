"""Ends a process on a signal: in good order if it can, and in bounded time in any case."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from typing import Self

logger = logging.getLogger(__name__)

POLL_S = 0.1
# How long the interpreter gets to exit. It would otherwise wait for ever for the thread of an abandoned request.
_EXIT_S = 2


class StopRequest:
    """The first signal only sets a flag, so that no start-up step is cut short. Ctrl-C again interrupts.

    Leave the block when all is cleaned up. If that takes more than `limit_s` from the request, the process ends anyway,
    which loses nothing: whatever was acknowledged is committed, and leases run out.
    """

    def __init__(self, limit_s: float, *, on_ctrl_c: bool = True) -> None:
        self.is_made = False
        self._limit_s, self._on_ctrl_c = limit_s, on_ctrl_c
        self._is_cleaned_up = False
        self._status = 0

    def __enter__(self) -> Self:
        if self._on_ctrl_c:
            signal.signal(signal.SIGINT, self._receive)
        signal.signal(signal.SIGTERM, self._receive)
        # A closed terminal stops the database too, unless we run under nohup.
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            signal.signal(signal.SIGHUP, self._receive)
        threading.Thread(target=self._enforce, name="otel-traj-stop", daemon=True).start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self._status = self._status or int(kind is not None)
        self._is_cleaned_up = True

    def make(self) -> None:
        self.is_made = True

    def wait(self, check: Callable[[], None] = lambda: None) -> None:
        """Until the request is made, or `check` raises."""
        try:
            while not self.is_made:
                check()
                time.sleep(POLL_S)
        except Exception:
            self._status, self.is_made = 1, True
            raise
        logger.info("Stopping.")

    def _receive(self, number: int, _frame: object) -> None:
        if self.is_made and number == signal.SIGINT:
            raise KeyboardInterrupt
        self.is_made = True

    def _enforce(self) -> None:
        while not self.is_made:
            time.sleep(POLL_S)
        deadline = time.monotonic() + self._limit_s
        while not self._is_cleaned_up and time.monotonic() < deadline:
            time.sleep(POLL_S)
        if self._is_cleaned_up:
            time.sleep(_EXIT_S)
        else:
            logger.warning("Gave up waiting for work in flight (--drain-timeout). All that was acknowledged is stored.")
        os._exit(self._status)
