# Acts and answers at random. A baseline for the navigation benchmarks.
privileged: false
