"""The files and the summary of 360CityArena's own runner, written from a study and read into one."""
