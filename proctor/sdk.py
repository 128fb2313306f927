"""The one import for a plug-in."""
