"""How a command answers SIGINT, SIGTERM and SIGHUP.

The first signal raises one `KeyboardInterrupt` in the main thread, so the command unwinds and an arm parks.
Later signals raise nothing, since they would cut that short. A thread ends the process if the unwinding takes
too long, as it does when the main thread is stuck in native code. That is as safe as `kill -9`.

Only the command line installs the handlers. In any other program, the functions here have no effect.
"""

import atexit
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
EXIT_CODE = 130
_UNWIND_S = 4.0
_AFTER_A_WAIT_S = 2.0
_ECHO_S = 0.05
"""A signal that follows the first so soon is the same one, passed on by a shell or a launcher."""
_POLL_S = 0.01
_SHOW_CURSOR = "\x1b[?25h"


@dataclass
class _State:
    signalled: bool = False
    repeated: bool = False
    pending: bool = False
    """The `KeyboardInterrupt` has yet to be raised."""
    deferrals: int = 0
    unfinished: dict[int, str] = field(default_factory=dict)
    """What the process waits for beyond its deadline, with what to say if that is cut short."""
    message: str = "Stopped."
    told: threading.Lock = field(default_factory=threading.Lock)


_state = _State()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Run a command. After a signal it ends within five seconds, and prints one line."""
    global _state
    _state = state = _State()
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    # Python writes each signal's number here at once, even while the main thread cannot run a handler.
    earlier_fd, earlier_hook = signal.set_wakeup_fd(writing), sys.unraisablehook
    threading.Thread(target=_enforce_deadline, args=(reading, state), name="signals", daemon=True).start()

    def raise_again(unraisable: "sys.UnraisableHookArgs") -> None:
        """Python drops an exception that is raised in a finaliser."""
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            state.pending = True
        elif not state.signalled:
            earlier_hook(unraisable)

    # One that is ignored, as under nohup, stays ignored.
    handlers = {n: handler for n in SIGNALS if (handler := signal.getsignal(n)) != signal.SIG_IGN}
    try:
        sys.unraisablehook = raise_again
        for number in handlers:
            signal.signal(number, _interrupt)
        yield
    except (KeyboardInterrupt, Exception):
        # A library that is interrupted, as in an import, may raise an error of its own instead.
        if not state.signalled:
            raise
        sys.exit(EXIT_CODE)
    finally:
        state.deferrals += 1
        if state.signalled:
            with suppress(OSError):
                sys.stdout.flush()
            _tell(state)  # The handlers and the deadline stay, since Python may yet wait for a thread.
        else:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # Python would print a traceback.
            sys.unraisablehook = earlier_hook
            signal.set_wakeup_fd(earlier_fd)
            os.close(writing)


def say_when_stopped(message: str) -> None:
    """Set the line that is printed after a signal."""
    _state.message = message


def was_repeated() -> bool:
    """Whether a second signal has come. Any thread may ask."""
    return _state.repeated


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put the `KeyboardInterrupt` off until the block has ended. The deadline still applies."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _state.deferrals += 1
    try:
        yield
    finally:
        _state.deferrals -= 1
    _raise_if_pending()


def wait_for(work: object, if_cut_short: str = "") -> None:
    """Suspend the deadline until `work` is `finished`, or until a second signal."""
    _state.unfinished[id(work)] = if_cut_short


def finished(work: object) -> None:
    _state.unfinished.pop(id(work), None)


def _interrupt(number: int, frame: object) -> None:
    if number == signal.SIGHUP:
        _drop_a_lost_terminal()
    if not _state.signalled:
        _state.signalled = _state.pending = True
        _raise_if_pending()


def _raise_if_pending() -> None:
    if _state.pending and not _state.deferrals:
        _state.pending = False
        raise KeyboardInterrupt


def _drop_a_lost_terminal() -> None:
    """Printing to it would raise, in the middle of the unwinding."""
    for descriptor in (1, 2):
        try:
            os.write(descriptor, b"")
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _enforce_deadline(reading: int, state: _State) -> None:
    if not _is_overdue(reading, state):
        os.close(reading)
        return
    if multiprocessing := sys.modules.get("multiprocessing"):
        for child in multiprocessing.active_children():
            child.kill()
    _tell(state, f"{_SHOW_CURSOR}\n" if os.isatty(1) else "")  # A progress bar hides the cursor.
    os._exit(EXIT_CODE)


def _is_overdue(reading: int, state: _State) -> bool:
    """Wait for a signal and then for its deadline, noting any more. False if the pipe is closed first."""
    while (received := os.read(reading, 1)) and received[0] not in SIGNALS:
        pass
    first_s = time.monotonic()
    deadline_s = first_s + _UNWIND_S
    os.set_blocking(reading, False)
    while (now_s := time.monotonic()) < deadline_s:
        if state.unfinished and not state.repeated:
            deadline_s = max(deadline_s, now_s + _AFTER_A_WAIT_S)
        time.sleep(_POLL_S)
        with suppress(BlockingIOError):
            if not (received := os.read(reading, 256)):
                return False
            is_another = any(number in SIGNALS for number in received)
            state.repeated |= is_another and time.monotonic() - first_s > _ECHO_S
    return True


def _tell(state: _State, prefix: str = "") -> None:
    if state.told.acquire(blocking=False):
        line = " ".join(filter(None, (state.message, *state.unfinished.values())))
        with suppress(OSError):
            os.write(1, f"{prefix}{line}\n".encode())
