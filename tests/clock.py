class ManualClock:
    ns = 0

    def now_ns(self):
        return self.ns

    def sleep_until(self, time_ns):
        self.ns = max(self.ns, time_ns)
