from proctor.core.arm import RigSpec
from tests.shipped import shipped, twin_spec

DEGREES = twin_spec(**shipped("rig/so101")["spec"])
NORMALISED = RigSpec.model_validate(DEGREES.model_dump() | shipped("rig/so101_normalised")["spec"])
RAISED = (20, -30, 25, 40, -60, 50)


def released(servos):
    return [write for write in servos.writes() if (write.register, write.value) == ("torque_enable", 0)]
