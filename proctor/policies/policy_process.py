"""A policy in a process of its own, where it cannot delay a live rig's loop and can be ended if it hangs."""

import ctypes
import io
import os
import pickle
import signal
from concurrent.futures import Future, ThreadPoolExecutor, wait
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.core.arm import Chunk, EpisodeContext, Observation, RigSpec
from proctor.core.errors import (
    FaultError,
    PolicyError,
    PolicyFaultError,
    ProctorError,
    UnfitPolicyError,
    as_unfit,
)
from proctor.core.utils.priority import lower_priority
from proctor.core.utils.processes import SPAWN, exit_with_parent
from proctor.policies import user_code
from proctor.policies.handles import LocalPolicy
from proctor.policies.remote.policy import RemotePolicy
from proctor.study.records import PolicyEntry

_START_S = 120
_COLOUR_BYTES, _DEPTH_BYTES = 3, 2

type _Memory = ctypes.Array[ctypes.c_uint8]
type _ArrayLayout = tuple[tuple[int, ...], str, int]
"""An array's shape, type and offset."""


class _Packer(pickle.Pickler):
    """Pickles a message, but copies its images into memory that both processes map.

    A pipe would take two 640x480 frames in many pieces, and wake both processes for each.
    """

    def __init__(self, file: io.BytesIO, memory: _Memory) -> None:
        super().__init__(file)
        self._memory, self._used = memory, 0

    def persistent_id(self, value: object) -> _ArrayLayout | None:
        if (
            not isinstance(value, np.ndarray)
            or value.ndim < 2
            or self._used + value.nbytes > len(self._memory)
        ):
            return None
        layout = (value.shape, value.dtype.str, self._used)
        _view(self._memory, layout)[:] = value
        self._used += value.nbytes
        return layout


class _Unpacker(pickle.Unpickler):
    def __init__(self, data: bytes, memory: _Memory) -> None:
        super().__init__(io.BytesIO(data))
        self._memory = memory

    def persistent_load(self, layout: _ArrayLayout) -> NDArray[Any]:
        """A copy, since a policy may keep a frame and the next message overwrites the memory."""
        return _view(self._memory, layout).copy()


def _view(memory: _Memory, layout: _ArrayLayout) -> NDArray[Any]:
    shape, dtype, offset = layout
    return np.ndarray(shape, dtype, memory, offset)


class PolicyProcess:
    """The handle of a policy that runs in a child process."""

    _connection: Connection
    _io_thread: ThreadPoolExecutor
    _last_call: Future[Any]

    def __init__(self, entry: PolicyEntry, rig: RigSpec, *, quiet: bool = False) -> None:
        self.name = entry.name
        local = LocalPolicy.build(entry.name, entry.kind, entry.config, rig)
        self.config = local.config
        self._load_s, self._reset_s = self.config.warm_up_s, self.config.deadline_s
        if isinstance(local.policy, RemotePolicy):
            # It keeps its own deadlines, and a reset may have to reconnect and warm up.
            self._load_s = self._reset_s = local.policy.longest_wait_s + _START_S
        frame_bytes = sum(
            camera.width * camera.height * (_COLOUR_BYTES + _DEPTH_BYTES * camera.depth)
            for camera in rig.cameras.values()
        )
        self._memory: _Memory = SPAWN.RawArray(ctypes.c_uint8, frame_bytes)
        self._to_serve = (self._memory, entry, rig, quiet)
        self._code = user_code.pack([entry])
        self._process: BaseProcess | None = None

    def load(self) -> None:
        self._connection, theirs = SPAWN.Pipe()
        self._process = SPAWN.Process(target=_serve, args=(theirs, *self._to_serve), daemon=True)
        self._process.start()
        theirs.close()
        self._io_thread = ThreadPoolExecutor(1, thread_name_prefix="policy")
        self._finish("load", self._load_s, self._code)

    def unload(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.join()
            self._io_thread.shutdown(cancel_futures=True)
            self._connection.close()
            self._process = None

    def reset(self, context: EpisodeContext) -> None:
        """A policy that died, or is still stuck on the last attempt's question, is started afresh."""
        stuck = wait([self._last_call], self.config.deadline_s).not_done
        if stuck or self._process is None or not self._process.is_alive():
            self.unload()
            with as_unfit("A policy could not be loaded again."):
                self.load()
        self._finish("reset", self._reset_s, context)

    def ask(self, observation: Observation) -> Future[Chunk]:
        return self._call("act", observation)

    def _finish(self, method: str, timeout_s: float, *arguments: object) -> None:
        if wait([self._call(method, *arguments)], timeout_s).not_done:
            self.unload()
            raise PolicyFaultError(f"The policy did not {method} within {timeout_s:g} s.")
        self._last_call.result()

    def _call(self, method: str, *arguments: object) -> Future[Any]:
        def exchange() -> object:
            _Packer(message := io.BytesIO(), self._memory).dump((method, arguments))
            try:
                self._connection.send_bytes(message.getvalue())
                reply = self._connection.recv()
            except (EOFError, OSError):
                raise PolicyFaultError("The policy's process died.") from None
            if isinstance(reply, Exception):
                raise reply
            return reply

        self._last_call = self._io_thread.submit(exchange)
        return self._last_call


def _serve(connection: Connection, memory: _Memory, entry: PolicyEntry, rig: RigSpec, quiet: bool) -> None:
    exit_with_parent()
    if quiet:  # What a policy prints would tell a blind operator whose attempt it is.
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def load(code: bytes) -> None:
        user_code.unpack(code)
        local = LocalPolicy.build(entry.name, entry.kind, entry.config, rig)
        methods.update(reset=local.reset, act=local.act)
        local.load()
        lower_priority()  # Not before, or on a busy computer loading would take minutes.

    methods: dict[str, Any] = {"load": load}
    while True:
        method, arguments = _Unpacker(connection.recv_bytes(), memory).load()
        try:
            connection.send(methods[method](*arguments))
        except (PolicyError, UnfitPolicyError) as error:
            connection.send(error)
        except ProctorError as error:
            connection.send(ProctorError(str(error)))
        except Exception as error:  # The arm's process must outlive whatever a policy's code does.
            told = str(error) if isinstance(error, FaultError) else f"The policy raised {error!r}."
            connection.send(PolicyFaultError(told))
