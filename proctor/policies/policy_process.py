"""A policy in a process of its own, where it can neither delay a live rig's loop nor take Proctor down."""

import io
import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np
from numpy.typing import NDArray

from proctor.core import registry
from proctor.core.arm import Chunk, EpisodeContext, Observation, RigSpec
from proctor.core.errors import (
    AttemptError,
    PolicyError,
    PolicyFaultError,
    PolicyOutageError,
    ProctorError,
    UnfitPolicyError,
    UnsafeActionError,
    as_policy_fault,
    as_unfit,
)
from proctor.core.utils.priority import lower_priority
from proctor.policies import user_code
from proctor.policies.handles import LocalPolicy, loading
from proctor.policies.remote.policy import RemotePolicy
from proctor.study.records import PolicyEntry

_START_S, _EXIT_S = 120, 5
# Unlike multiprocessing, this does not run the user's script again, which may have no `__main__` guard.
_CHILD = f"import sys; sys.path[:] = sys.argv[3:]; import {__name__} as m; m.serve(*map(int, sys.argv[1:3]))"
_COLOUR_BYTES, _DEPTH_BYTES = 3, 2

type _Memory = mmap.mmap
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


def needs_a_process(entry: PolicyEntry, rig: RigSpec) -> bool:
    """On the twin, only someone else's code that does not belong to the calling program gets one.

    Proctor's own kinds would only start more slowly, and a privileged policy needs the twin itself.
    """
    if not rig.has_truth:
        return True
    if entry.privileged:
        return False
    if entry.kind == user_code.PYTHON_POLICY:
        return user_code.FILE_HASH in entry.config
    return entry.kind in registry.registered("policy") and not registry.is_built_in("policy", entry.kind)


class PolicyProcess:
    """The handle of a policy that runs in a child process."""

    _connection: Connection
    _memory: _Memory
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
        elif rig.has_truth:  # The twin waits for a slow policy, and gives up only on one that hangs.
            self._reset_s = self._load_s
        self._frame_bytes = sum(
            camera.width * camera.height * (_COLOUR_BYTES + _DEPTH_BYTES * camera.depth)
            for camera in rig.cameras.values()
        )
        self._to_load, self._is_waited_for = (user_code.pack([entry]), entry, rig), rig.has_truth
        # What a policy prints would tell a blind operator whose attempt it is.
        self._output = subprocess.DEVNULL if quiet else None
        self._process: subprocess.Popen[bytes] | None = None

    def load(self) -> None:
        self._connection, theirs = Pipe()
        self._io_thread = ThreadPoolExecutor(1, thread_name_prefix="policy")
        # Not memfd_create, which conda's builds of Python lack.
        with theirs, tempfile.TemporaryFile(dir="/dev/shm") as frames:
            frames.truncate(max(1, self._frame_bytes))
            self._memory, files = mmap.mmap(frames.fileno(), 0), (theirs.fileno(), frames.fileno())
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", _CHILD, *map(str, files), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=files,
                process_group=0,  # Ctrl-C is for Proctor, which then ends it.
            )
        with loading(self.name):
            self._finish("load", self._load_s, *self._to_load)

    def unload(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            self._io_thread.shutdown(cancel_futures=True)
            self._connection.close()

    def reset(self, context: EpisodeContext) -> None:
        """A policy that died, or is still stuck on the last attempt's question, is started afresh."""
        stuck = wait([self._last_call], self.config.deadline_s).not_done
        if stuck or self._process is None or self._process.poll() is not None:
            self.unload()
            with as_unfit("A policy could not be loaded again."):
                self.load()
        self._finish("reset", self._reset_s, context)

    def ask(self, observation: Observation) -> Future[Chunk]:
        if not self._is_waited_for:
            return self._call("act", observation)
        self._finish("act", self._load_s, observation)
        return self._last_call

    def _finish(self, method: str, timeout_s: float, *arguments: object) -> None:
        if wait([self._call(method, *arguments)], timeout_s).not_done:
            self.unload()
            raise PolicyFaultError(f"The policy did not {method} within {timeout_s:g} s.")
        self._last_call.result()

    def _call(self, method: str, *arguments: object) -> Future[Any]:
        process = self._process
        assert process, "load() comes first"

        def exchange() -> object:
            _Packer(message := io.BytesIO(), self._memory).dump((method, arguments))
            try:
                self._connection.send_bytes(message.getvalue())
                reply = self._connection.recv()
            except (EOFError, OSError):
                raise PolicyFaultError(f"The policy's process died{_cause_of_death(process)}.") from None
            if isinstance(reply, Exception):
                raise reply
            return reply

        self._last_call = self._io_thread.submit(exchange)
        return self._last_call


def _cause_of_death(process: subprocess.Popen[bytes]) -> str:
    try:
        code = process.wait(_EXIT_S)
    except subprocess.TimeoutExpired:
        process.kill()
        return ""
    return f", with exit code {code}" if code >= 0 else f" ({signal.strsignal(-code)})"


def serve(connection_fd: int, frames_fd: int) -> None:
    """The child's side. It answers each call until the parent ends it."""
    connection, memory = Connection(connection_fd), mmap.mmap(frames_fd, 0)
    os.set_inheritable(connection_fd, False)  # Or the policy's own children would hide its death.
    threading.Thread(target=_exit_with_parent, args=(connection_fd,), daemon=True).start()

    def load(code: bytes, entry: PolicyEntry, rig: RigSpec) -> None:
        user_code.unpack(code)
        local = LocalPolicy.build(entry.name, entry.kind, entry.config, rig)
        methods.update(reset=local.reset, act=local.act)
        local.load()
        if not rig.has_truth:
            lower_priority()  # Not before, or on a busy computer loading would take minutes.

    methods: dict[str, Any] = {"load": load}
    with suppress(EOFError, OSError):  # The parent has gone.
        while True:
            method, arguments = _Unpacker(connection.recv_bytes(), memory).load()
            try:
                with as_policy_fault():
                    reply = methods[method](*arguments)
            except (ProctorError, AttemptError) as error:
                reply = _of_a_known_type(error)
            connection.send(reply)


def _of_a_known_type(error: Exception) -> Exception:
    """The parent may be unable to import a policy's own subclass."""
    if type(error) in (PolicyError, UnfitPolicyError):
        return error
    known = (ProctorError, PolicyOutageError, UnsafeActionError)
    return next((kind for kind in known if isinstance(error, kind)), PolicyFaultError)(str(error))


def _exit_with_parent(connection_fd: int) -> None:
    closed = select.poll()
    closed.register(connection_fd, select.POLLRDHUP)
    closed.poll()
    os.killpg(0, signal.SIGKILL)
