import time

PATIENCE_S = 120


def until(condition):
    """Returns the condition's first true result. The deadline is long, since a busy machine is no failure."""
    deadline_s = time.monotonic() + PATIENCE_S
    while not (result := condition()):
        assert time.monotonic() < deadline_s
        time.sleep(0.005)
    return result
