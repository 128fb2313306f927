"""Real kills, signals and copies, at seeded moments of runs that are under way.

`python -m benchmarks.kills` does the same 1,000 times.
"""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import psutil
import pytest

import proctor
from proctor.core.utils import signals
from proctor.study.folder import Study
from tests.promises import killing, unbroken
from tests.promises.machine import SUBJECTS, Subject, mishap_file, play
from tests.waiting import PATIENCE_S, until

pytestmark = pytest.mark.slow

EVENTS = ["kill", "signal", "copy", "kill", "rater", "copy", "kill"]


@pytest.mark.parametrize("name", ["study", "operator who stops early", "collection"])
def test_after_any_sequence_it_can_be_finished_and_each_result_is_its_own(name, tmp_path):
    play(SUBJECTS[name], tmp_path / "lab", name, EVENTS, tally := Counter())
    assert tally["kill"] + tally["signal"] + tally["copy"]


@pytest.mark.parametrize("name", unbroken.PLANS)
def test_nothing_saved_is_lost_and_the_end_is_that_of_an_unbroken_run(name, tmp_path, stock):
    numbers = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGKILL]
    unbroken.strike_and_compare(
        name, tmp_path, name, numbers, Counter(), partial(unbroken.check_with_stock, stock)
    )


@pytest.fixture
def hanging(tmp_path):
    """A study whose policies never answer."""
    Subject("study").begin(root := tmp_path / "lab" / "study")
    mishap_file(root).write_text("hang 1")
    return root


def with_no_deadline(root, workers, show):
    signals._UNWIND_S = 2 * PATIENCE_S
    Subject("study").resume(root, workers, 0, show)


def once_under_way(root, attempts, numbers, pid):
    until(lambda: len(list(root.glob(".staging/*/episode"))) >= attempts)
    killing.send(pid, *numbers, gap_s=0.01)


@pytest.mark.parametrize(
    ("workers", "numbers"), [(2, [signal.SIGTERM]), (2, [*signals.SIGNALS] * 3), (1, [signal.SIGHUP])]
)
def test_a_signal_ends_workers_whose_policies_hang_and_costs_no_retry(hanging, workers, numbers):
    strike = partial(once_under_way, hanging, workers, numbers)
    run = killing.run(partial(with_no_deadline, hanging, workers), 1, strike)
    assert (run.code, run.output, len(run.workers)) == (130, "Stopped.\n", 2 * (workers - 1))
    mishap_file(hanging).write_text("")
    assert proctor.run(hanging, limit=2).total.scored == 2
    assert not Study.open(hanging).snapshot().retries_used


def stuck_in_native_code(show):
    signals._UNWIND_S = 0.1
    signal.pthread_sigmask(signal.SIG_BLOCK, signals.SIGNALS)
    os.close(os.open(os.devnull, os.O_WRONLY))
    time.sleep(2 * PATIENCE_S)


def interrupted_in_a_finaliser(show):
    class Slow:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    Slow()
    with signals.uninterrupted():
        print("The arm is read.", flush=True)
    print("The run goes on.")


def test_a_main_thread_that_cannot_unwind_is_ended_all_the_same():
    run = killing.run(stuck_in_native_code, 1, lambda pid: killing.send(pid, signal.SIGTERM))
    assert (run.code, run.output) == (130, "Stopped.\n")


def test_an_interrupt_that_python_drops_is_raised_again():
    run = killing.run(interrupted_in_a_finaliser)
    assert (run.code, run.output) == (130, "The arm is read.\nStopped.\n")


def test_a_signal_while_the_command_line_is_imported_gives_one_line():
    code = (
        "import signal, sys, proctor.cli\n"
        "sys.addaudithook(lambda event, a: a[:1] == ('typer',) and signal.raise_signal(signal.SIGTERM))\n"
        "proctor.cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=PATIENCE_S)
    assert (done.returncode, done.stdout, done.stderr) == (130, "Stopped.\n", "")


def test_ctrl_c_at_a_terminal_reaches_no_worker_even_as_it_starts(tmp_path):
    command = [sys.executable, "-m", "proctor", "run", "s", "--policy", "coin", "--workers", "2"]
    with subprocess.Popen(
        [*command, "protocol=coins", "protocol.families=100"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        # Two workers, and Python's resource tracker.
        children = until(lambda: (found := psutil.Process(process.pid).children())[2:] and found)
        os.killpg(process.pid, signal.SIGINT)
        output, _ = process.communicate(timeout=PATIENCE_S)
    assert output.strip() == "Stopped. Every finished attempt is saved; run the same command to resume."
    until(lambda: all(killing.has_ended(child.pid) for child in children))
