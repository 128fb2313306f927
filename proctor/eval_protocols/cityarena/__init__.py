"""360CityArena: seven families of tasks in a city, for vision-language models."""
