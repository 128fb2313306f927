"""The worlds of 360CityArena: the bridge to its Unity project, and an embedded town."""
