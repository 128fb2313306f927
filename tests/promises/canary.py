"""Named by studies that must never get it imported."""

raise AssertionError("A study had a module of its choice imported.")
