"""Spatial questions, made from a scene's geometry alone."""
