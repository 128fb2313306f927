# Solves each trial from the simulator's own state. A scripted baseline for the twin, the campus and the town.
_target_: proctor.arm.tabletop.baselines.oracle
privileged: true
cameras: {}
