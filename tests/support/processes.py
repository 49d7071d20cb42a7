"""A signal takes effect some time after it is sent. These wait for that."""

import psutil

from support.waiting import wait_for


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill(process):
    process.kill()
    wait_for(lambda: has_ended(process))


def freeze(process):
    process.suspend()
    wait_for(lambda: process.status() == psutil.STATUS_STOPPED)
