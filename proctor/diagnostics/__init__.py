"""The checks of `proctor doctor`."""
