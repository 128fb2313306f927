"""The calibrations of real SO-101 arms, as their owners published them.

Each joint has its homing offset, then the least and greatest count of its range. No two arms agree, and each
travels further than the twin does.
"""

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")

# github.com/matrix97317/UniRobot
FOLLOWER = (
    (-1365, 746, 3477),
    (-1200, 822, 3211),
    (-986, 901, 3110),
    (-1696, 849, 3216),
    (-375, 135, 3984),
    (1871, 1975, 3565),
)
LEADER = (
    (-1196, 725, 3449),
    (1989, 862, 3253),
    (-1190, 842, 3047),
    (1761, 909, 3254),
    (-678, 139, 3971),
    (1181, 2032, 3288),
)
# github.com/Sachin-2007/oc_models
SHORTER_FOLLOWER = (
    (1603, 761, 3280),
    (-1720, 814, 3171),
    (-1799, 898, 3113),
    (1156, 746, 3074),
    (98, 160, 4037),
    (990, 2013, 3514),
)
# github.com/WangzyNicole/Bimanual-Cloth-Manipulation
FULL_ROLL_FOLLOWER = (
    (-1937, 737, 3483),
    (-1347, 875, 3185),
    (-1950, 871, 3145),
    (-1808, 876, 3148),
    (821, 0, 4095),
    (2031, 1425, 2913),
)
FOLLOWERS = (FOLLOWER, SHORTER_FOLLOWER, FULL_ROLL_FOLLOWER)


def as_lerobot_saves_it(arm):
    return {
        joint: {"id": number, "drive_mode": 0, "homing_offset": offset, "range_min": low, "range_max": high}
        for number, (joint, (offset, low, high)) in enumerate(zip(JOINTS, arm, strict=True), 1)
    }
