"""Making a short RealSense recording long. It is a ROS 1 bag, whose index says when each message plays."""

import io
import struct
from collections import defaultdict

_MAGIC = b"#ROSBAG V2.0\n"
_INDEX, _CHUNK, _CHUNK_INFO, _CONNECTION = (bytes([op]) for op in range(4, 8))
_ENTRY = struct.Struct("<III")


def repeat_frames(path, *, after, fps, seconds):
    """The first `after` frames play once, and the rest in a loop. Only the index grows."""
    records = list(_read(path.read_bytes()))
    images = [f["conn"] for f, _ in records if f["op"] == _CONNECTION and f["topic"].endswith(b"/image/data")]
    indices = [(f, data) for f, data in records if f["op"] == _INDEX and f["conn"] in images]
    entries = defaultdict(list)
    for fields, data in indices:
        entries[fields["conn"]] += [(s * 10**9 + ns, at, fields) for s, ns, at in _ENTRY.iter_unpack(data)]
        fields["entries"] = []
    for stream in entries.values():
        stream.sort(key=lambda entry: entry[0])
        for number in range(seconds * fps):
            _, offset, fields = stream[min(number, after + (number - after) % (len(stream) - after))]
            fields["entries"].append((*divmod(stream[0][0] + number * 10**9 // fps, 10**9), offset))
    last = max(entry[:2] for fields, _ in indices for entry in fields["entries"])

    file, chunks, index_at = io.BytesIO(), [], None
    file.write(_MAGIC)
    for fields, data in records:
        if fields["op"] == _CHUNK:
            chunks.append(file.tell())
        elif fields["op"] == _CONNECTION:
            index_at = index_at or file.tell()
        elif fields["op"] == _CHUNK_INFO:
            fields |= {"chunk_pos": struct.pack("<Q", chunks.pop(0)), "end_time": struct.pack("<II", *last)}
        elif "entries" in fields:
            data = b"".join(_ENTRY.pack(*entry) for entry in fields.pop("entries"))
            fields["count"] = struct.pack("<I", len(data) // _ENTRY.size)
        file.write(_record(fields, data))
    fields, padding = records[0]
    file.seek(len(_MAGIC))
    file.write(_record(fields | {"index_pos": struct.pack("<Q", index_at)}, padding))
    path.write_bytes(file.getvalue())


def _read(bag):
    parts = _parts(bag.removeprefix(_MAGIC))
    for header, data in zip(parts, parts, strict=True):
        pairs = (field.split(b"=", 1) for field in _parts(header))
        yield {name.decode(): value for name, value in pairs}, data


def _parts(data):
    """Each follows its length."""
    file = io.BytesIO(data)
    while length := file.read(4):
        yield file.read(int.from_bytes(length, "little"))


def _record(fields, data):
    header = b"".join(_sized(name.encode() + b"=" + value) for name, value in fields.items())
    return _sized(header) + _sized(data)


def _sized(part):
    return struct.pack("<I", len(part)) + part
