"""The bridge to 360CityArena's unmodified Unity project, which dials in and asks what to press."""

from proctor.sim.city.unity.bridge import Bridge
from proctor.sim.city.unity.episode import UnityEpisode, UnityTimeoutError
from proctor.sim.city.unity.settings import UnitySettings

__all__ = ["Bridge", "UnityEpisode", "UnitySettings", "UnityTimeoutError"]
