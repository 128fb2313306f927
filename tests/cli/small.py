"""Overrides for studies that run in a moment."""

SMALL_CAMERAS = [f"rig.spec.cameras.{name}={{width:64,height:48}}" for name in ("wrist", "middle")]
FOUR_TRIALS = ["protocol.tasks=[relative_size]", "protocol.conditions=[id]", "protocol.fraction=0.2"]
BRIEF = [*SMALL_CAMERAS, *FOUR_TRIALS, "protocol.time_limit_s=0.3"]
