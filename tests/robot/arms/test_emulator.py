"""What other tests take on trust from the emulated arm."""

import time
from contextlib import closing

import pytest
import serial

from proctor.robot.arms import open_arm
from tests.emulators.so101 import HOME, EmulatedArm
from tests.robot.arms.helpers import DEGREES
from tests.sim.tabletop.bench import TABLE, at, scene
from tests.sim.tabletop.scripted_arm import HIGH_M, ScriptedArm
from tests.waiting import until

pytestmark = pytest.mark.slow


def test_it_answers_a_ping_and_ignores_a_bad_checksum(servos):
    with closing(serial.Serial(str(servos.port), timeout=60)) as port:
        port.write(bytes.fromhex("ffff 02 02 01 00") + bytes.fromhex("ffff 01 02 01 fb"))
        assert port.read(6) == bytes.fromhex("ffff 01 02 00 fc")
    assert servos.packets() == 1


def test_the_twin_behind_the_servos_puts_a_block_in_the_bowl(tmp_path):
    block, bowl = (0.22, 0.0), (TABLE.bowl.x_m, TABLE.bowl.y_m)
    script = ScriptedArm().take(block).to(bowl, HIGH_M).to(bowl, 0.05, 0.4).grip(32)
    with EmulatedArm(tmp_path, scene=scene(at("red_block", *block))) as servos:
        assert servos.joints() == pytest.approx(HOME, abs=5)
        assert servos.in_bowl() == set()
        arm = open_arm(servos.settings | {"reply_timeout_s": 10}, DEGREES)
        for chunk in script._chunks:
            for targets in chunk.targets:
                arm.write(targets)
                arm.read()
                time.sleep(1 / 30)
        until(lambda: servos.in_bowl() == {"red_block"})
        assert servos.item_poses()["red_block"][:2] == pytest.approx(bowl, abs=TABLE.bowl.radius_m)
        arm.close(release=True)
