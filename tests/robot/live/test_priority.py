"""Real-time priority for the control loop, as the kernel reports it."""

import os
import subprocess
import sys
import threading

import psutil
import pytest

from tests.robot.live.operator import ScriptedOperator

ALLOWED = subprocess.run(["chrt", "--rr", "30", "true"], capture_output=True).returncode == 0

REFUSED = """
import os, resource
from proctor.core.utils.priority import Priority, real_time_priority
resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
if os.geteuid() == 0:
    os.setuid(65534)
with real_time_priority(Priority.CONTROL_LOOP):
    print(os.sched_getscheduler(0) == os.SCHED_OTHER)
"""


def priorities():
    return {
        thread.name: os.sched_getparam(thread.native_id).sched_priority for thread in threading.enumerate()
    }


@pytest.mark.slow
def test_the_loop_outranks_the_cameras_and_the_encoders_for_as_long_as_a_rollout_lasts(lab):
    during, niceness = {}, []

    def look(controls):
        during.update(priorities())
        niceness.extend(os.getpriority(os.PRIO_PROCESS, child.pid) for child in psutil.Process().children())
        controls.end()

    lab.run(ScriptedOperator(lab.once_moving(look)))

    seen = [during[name] for name in (threading.current_thread().name, "camera-wrist", "encoder_0")]
    assert seen == ([20, 0, 0] if ALLOWED else [0, 0, 0])
    assert (10 in niceness) != ALLOWED
    assert set(priorities().values()) == {0}


def test_a_user_who_may_not_have_it_runs_without():
    assert subprocess.check_output([sys.executable, "-c", REFUSED], text=True) == "True\n"
