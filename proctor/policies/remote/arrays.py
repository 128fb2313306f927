"""Encodes and decodes arrays for policy servers. Only plain numbers are decoded, and nothing is unpickled."""

import hashlib
import io
import json
import math
from collections.abc import Callable
from tokenize import TokenError
from typing import Any

import msgpack
import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from proctor.core.limits import SERVER_LEVELS
from proctor.policies.remote.transport import MismatchError

type Encoder = Callable[[NDArray[Any]], dict[Any, object]]

_NUMBER_KINDS = "fiu"
_LONGEST_ARRAY_DESCRIBED = 64


def as_openpi(array: NDArray[Any]) -> dict[Any, object]:
    return {b"__ndarray__": True, b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": array.shape}


def as_npy_map(array: NDArray[Any]) -> dict[Any, object]:
    return {"__ndarray_class__": True, "as_npy": npy_bytes(array)}


def as_msgpack_numpy(array: NDArray[Any]) -> dict[Any, object]:
    fields = {b"type": array.dtype.str, b"kind": b"", b"shape": array.shape, b"data": array.tobytes()}
    return {b"nd": True, **fields}


def npy_bytes(array: NDArray[Any]) -> bytes:
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def pack(message: object, encode_array: Encoder) -> bytes:
    packed: bytes = msgpack.packb(message, default=encode_array)
    return packed


def unpack(payload: bytes) -> Any:
    """Reads every encoding of arrays, since their tags do not clash."""
    try:
        return msgpack.unpackb(payload, object_hook=_decoded, strict_map_key=False)
    except (ValueError, TypeError, msgpack.UnpackException):
        raise MismatchError("Its reply is not msgpack. Check the kind of server, and its port.") from None


def numbers(value: object) -> NDArray[np.float32]:
    """An array or nested lists, as float32. JSON has no NaN, so some servers write null for it."""
    try:
        array = np.asarray(value)
        if array.dtype == object and array.ndim and all(_is_number_or_null(item) for item in array.flat):
            array = array.astype(float)
        if array.dtype.kind in _NUMBER_KINDS:
            with np.errstate(over="ignore"):
                return array.astype(np.float32)
    except (ValueError, OverflowError):
        pass
    raise MismatchError("Its actions are not an array of numbers. Check what the server returns.")


def plain(value: object, level: int = 0) -> Any:
    """The value as plain JSON, which is unchanged by being stored and read back."""
    if level > SERVER_LEVELS.most:
        raise MismatchError(SERVER_LEVELS.refusal("Its description"))
    match value:
        # An empty array can still claim a billion rows.
        case np.ndarray() if math.prod(filter(None, value.shape)) <= _LONGEST_ARRAY_DESCRIBED:
            return plain(value.tolist(), level)
        case np.ndarray():
            return plain(value.tobytes())
        case bytes():
            return f"sha256:{hashlib.sha256(value).hexdigest()}"
        case dict():
            return {str(key): plain(item, level + 1) for key, item in value.items()}
        case list() | tuple():
            return [plain(item, level + 1) for item in value]
        case float() if not math.isfinite(value):
            return json.dumps(value)
        case str() | int() | float() | None:
            return value
    return str(value)


def _is_number_or_null(item: object) -> bool:
    return item is None or type(item) in (int, float)


def _decoded(entry: dict[Any, Any]) -> object:
    """Decode an array of numbers. Anything else stays a map, which matters only if it is the actions."""
    try:
        if b"__ndarray__" in entry:
            return _from_buffer(entry[b"data"], entry[b"dtype"]).reshape(entry[b"shape"])
        if b"__npgeneric__" in entry:
            return entry[b"data"]
        if b"nd" in entry:
            return _from_buffer(entry[b"data"], entry[b"type"]).reshape(entry.get(b"shape", ()))
        if "__ndarray_class__" in entry:
            return _from_npy(entry["as_npy"])
    except (KeyError, ValueError, TypeError, SyntaxError, TokenError, OverflowError):
        pass
    return entry


def _from_buffer(data: bytes, type_name: str | np.dtype[Any]) -> NDArray[Any]:
    if (dtype := np.dtype(type_name)).kind not in _NUMBER_KINDS:
        raise ValueError(dtype)
    return np.frombuffer(data, dtype)


def _from_npy(data: bytes) -> NDArray[Any]:
    """Decode a `.npy` file without `np.load`, which would first allocate whatever size the header claims."""
    file = io.BytesIO(data)
    npy_format.read_magic(file)
    shape, fortran_order, dtype = npy_format.read_array_header_1_0(file)
    return _from_buffer(file.read(), dtype).reshape(shape, order="F" if fortran_order else "C")
