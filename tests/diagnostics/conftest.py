import pytest

import proctor
from tests.emulators.fixtures import leader_servos, servos
from tests.robot.cameras.sources import make_video

__all__ = ["leader_servos", "servos"]

SMALL_STUDY = ["protocol.tasks=[relative_size]", "protocol.conditions=[id]", "protocol.fraction=0.1"]


@pytest.fixture
def rig(servos):
    """Overrides for a sound arm with no cameras, in a small study."""
    no_cameras = ["~rig.spec.cameras.wrist", "~rig.spec.cameras.middle"]
    return [*servos.overrides, "rig.arm.reply_timeout_s=30", *no_cameras, *SMALL_STUDY]


@pytest.fixture
def camera(tmp_path):
    def overrides(name, fps):
        video = make_video(tmp_path / f"{name}.avi", 64, 48, fps=fps)
        return [
            f"+rig.spec.cameras.{name}={{width:64,height:48}}",
            f"rig.cameras.{name}={{kind:usb,device:'{video}'}}",
        ]

    return overrides


@pytest.fixture
def examine(rig, tmp_path):
    """What is not well, as lines of text."""

    def run(*overrides, policies=(), **options):
        options = {"study": tmp_path / "study", "drafts": tmp_path, "listen_s": 1.0} | options
        checkup = proctor.doctor(policies, [*rig, *overrides], **options)
        unwell = [f"{f.level} {f.subject}: {f.text} {f.cure}" for f in checkup.findings if f.level != "ok"]
        assert checkup.healthy == (not any(line.startswith("problem") for line in unwell))
        return unwell

    return run
