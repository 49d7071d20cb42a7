import time


def wait_for(condition, timeout_s=60):
    """The first true value that `condition()` returns. A long wait polls less often, to leave the processor free."""
    started = time.monotonic()
    while not (value := condition()):
        waited_s = time.monotonic() - started
        assert waited_s < timeout_s, f"still false after {timeout_s} s"
        time.sleep(min(0.01 + waited_s / 10, 0.2))
    return value
