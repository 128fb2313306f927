import threading

import pytest

from proctor.policies.pool import PolicyPool
from tests.clock import ManualClock
from tests.waiting import PATIENCE_S


class Heavy:
    def __init__(self, name, load_ns, clock, memory):
        self.name, self.load_ns, self.clock, self.memory = name, load_ns, clock, memory
        self.loaded = threading.Event()

    def load(self):
        self.memory.append(self.name)
        self.most_held = len(self.memory)
        self.clock.ns += self.load_ns
        self.loaded.set()

    def unload(self):
        self.memory.remove(self.name)
        self.loaded.clear()


def pool_of_two(**options):
    clock, memory = ManualClock(), []
    policies = [Heavy("large", 8000, clock, memory), Heavy("small", 1000, clock, memory)]
    return PolicyPool(policies, clock, **options), clock, memory


def waits(pool, clock, names):
    for name in names:
        before = clock.ns
        with pool.preparing(name) as policy:
            assert policy.loaded.wait(10), "the swap happens during the reset"
        yield clock.ns - before, policy.most_held


def test_one_policy_is_held_and_every_wait_is_the_same():
    pool, clock, memory = pool_of_two(hold_one=True, equal_wait=True)
    assert list(waits(pool, clock, ["large", "large", "small", "small", "large"])) == [(10000, 1)] * 5
    assert memory == ["large"]


def test_without_equal_waits_only_a_change_costs_time():
    pool, clock, _ = pool_of_two(hold_one=True, equal_wait=False)
    assert [ns for ns, _ in waits(pool, clock, ["large", "large", "small"])] == [8000, 0, 1000]


def test_policies_that_fit_together_never_wait():
    pool, clock, memory = pool_of_two(hold_one=False, equal_wait=True)
    assert [ns for ns, _ in waits(pool, clock, ["large", "small"])] == [0, 0]
    assert memory == ["large", "small"]


def test_ctrl_c_does_not_wait_for_a_swap(monkeypatch):
    pool, *_ = pool_of_two(hold_one=True, equal_wait=False)
    released, finished = threading.Event(), threading.Event()
    monkeypatch.setattr(Heavy, "load", lambda self: (released.wait(PATIENCE_S), finished.set()))
    with pytest.raises(KeyboardInterrupt), pool.preparing("large"):
        raise KeyboardInterrupt
    assert not finished.is_set()
    released.set()
