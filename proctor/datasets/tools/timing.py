"""Late and repeated frames, for rows that have the recorder's measured times."""

import pyarrow as pa

from proctor.datasets import layout
from proctor.datasets.episode_writer import count_late, count_repeated


def counts(rows: pa.Table, fps: float) -> dict[str, int]:
    """The numbers of late and repeated frames.

    Empty for other programs' datasets, whose `timestamp` is nominal even for a late frame.
    """
    times = {
        key: rows[key].to_numpy()
        for key in rows.column_names
        if key.startswith(("scheduled_ns", "captured_ns")) and pa.types.is_integer(rows[key].type)
    }
    if not {"scheduled_ns", "captured_ns"} <= times.keys():
        return {}
    prefix = layout.capture_key("")
    cameras = [key.removeprefix(prefix) for key in times if key.startswith(prefix)]
    return {"late_frames": count_late(times, fps), "repeated_frames": count_repeated(times, cameras)}
