"""Spa-Bench: matched trials of spatial grounding on an SO-101."""
