"""Guides and checks the reset of a table, with a fixed camera and a printed mat."""
