"""Runs `otel-traj` on a pseudo-terminal."""

import contextlib
import os
import pty
import termios
import threading

from support.cli import started


class Screen:
    """What the command has printed so far, and the `process`."""

    def __init__(self, process):
        self.process = process
        self.received = bytearray()

    @property
    def text(self):
        return self.received.decode(errors="replace").replace("\r\n", "\n")

    def read_until_closed(self, descriptor):
        with contextlib.suppress(OSError):  # Linux reports the end as an error.
            while chunk := os.read(descriptor, 65536):
                self.received += chunk


@contextlib.contextmanager
def on_terminal(*arguments, columns=80, env=None):
    """After the block, the process has ended and the screen is complete."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    env = {"TERM": "xterm", "NO_COLOR": "", "COLUMNS": columns, **(env or {})}
    with started(*arguments, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen = Screen(process)
        reader = threading.Thread(target=screen.read_until_closed, args=(ours,), daemon=True)
        reader.start()
        yield screen
    reader.join(30)
    os.close(ours)


def terminal_output(*arguments, **options):
    with on_terminal(*arguments, **options) as screen:
        assert screen.process.wait(60) == 0, screen.text
    return screen.text
