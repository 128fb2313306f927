"""Arm policies that are not tied to one protocol."""
