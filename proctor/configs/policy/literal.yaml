# Manipulates as well as oracle, but reads only the objects' names. A scripted baseline for Spa-Bench on the twin.
_target_: proctor.arm.tabletop.baselines.literal
privileged: true
cameras: {}
