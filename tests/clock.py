class ManualClock:
    ns = 0

    def now_ns(self):
        return self.ns

    def sleep_until(self, time_ns):
        self.ns = max(self.ns, time_ns)


class ScheduledClock(ManualClock):
    """Things happen while it sleeps, each at its own time."""

    def __init__(self):
        self._events = []

    def after(self, delay_ns, happen):
        self._events.append((self.ns + delay_ns, happen))
        self._events.sort(key=lambda event: event[0])

    def sleep_until(self, time_ns):
        while self._events and self._events[0][0] <= time_ns:
            due_ns, happen = self._events.pop(0)
            super().sleep_until(due_ns)
            happen()
        super().sleep_until(time_ns)
