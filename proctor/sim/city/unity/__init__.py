"""The bridge to 360CityArena's unmodified Unity project, which connects to Proctor and asks for actions."""

from proctor.sim.city.unity.bridge import UnityBridge
from proctor.sim.city.unity.episode import UnityEpisode, UnityTimeoutError
from proctor.sim.city.unity.settings import UnitySettings

__all__ = ["UnityBridge", "UnityEpisode", "UnitySettings", "UnityTimeoutError"]
