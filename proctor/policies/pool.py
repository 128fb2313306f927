"""Which policies are in memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

from proctor.core.clock import Clock
from proctor.core.errors import as_unfit
from proctor.policies.handles import PolicyHandle

_WAIT_MARGIN = 1.25


class PolicyPool:
    """Keeps the policies in memory, all or one at a time. Each is loaded first, to find a bad one early."""

    def __init__(
        self,
        handles: Sequence[PolicyHandle],
        clock: Clock,
        *,
        hold_one: bool,
        equal_wait: bool,
        on_loading: Callable[[int], None] = lambda loaded: None,
    ) -> None:
        """`on_loading` is told how many are done before each first load. It hears of no later swap."""
        self._handles = {handle.name: handle for handle in handles}
        self._clock = clock
        self._swaps = hold_one and len(handles) > 1
        self._equal_wait = equal_wait
        self._held: PolicyHandle | None = None
        self._wait_ns = 0
        try:
            for loaded, handle in enumerate(handles):
                on_loading(loaded)
                if self._swaps:
                    self._swap_to(handle)
                else:
                    handle.load()
        except BaseException:
            self.close()
            raise

    @contextmanager
    def preparing(self, name: str) -> Iterator[PolicyHandle]:
        """Swap while the block resets the rig. The policy may be used once the block has ended."""
        handle = self._handles[name]
        if not self._swaps:
            yield handle
            return
        started_ns = self._clock.now_ns()
        swap = (beside := ThreadPoolExecutor(1)).submit(self._swap_to, handle)
        beside.shutdown(wait=False)
        try:
            yield handle
        except Exception:  # Ctrl-C does not wait for the load, or the arm would park long after it.
            wait([swap])
            raise
        with as_unfit("A policy could not be loaded again."):
            swap.result()
        if self._equal_wait:
            # A shorter pause would tell the operator that the policy is the same, or the smaller one.
            self._clock.sleep_until(started_ns + self._wait_ns)

    def close(self) -> None:
        for handle in self._handles.values():
            handle.unload()

    def _swap_to(self, handle: PolicyHandle) -> None:
        if handle is self._held:
            return
        started_ns = self._clock.now_ns()
        if self._held is not None:
            self._held.unload()
            self._held = None
        handle.load()
        self._held = handle
        took_ns = self._clock.now_ns() - started_ns
        if took_ns > self._wait_ns:
            self._wait_ns = round(took_ns * _WAIT_MARGIN)
