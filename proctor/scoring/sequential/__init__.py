"""Studies that stop early: the tests, the decision after each family, the evidence, and the size to plan."""
