# Never moves. A scripted baseline for Spa-Bench on the twin.
_target_: proctor.arm.tabletop.baselines.still
privileged: true
cameras: {}
