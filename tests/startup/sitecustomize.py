"""Run at the start of each Python process that a test starts."""

import gc

# Most of them spend their lives importing, and at the usual threshold a sixth of that goes on collecting.
gc.set_threshold(50_000)
