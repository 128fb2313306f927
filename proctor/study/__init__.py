"""A study's records and their append-only store."""
