"""The embedded town: streets through the splat campus, which behave as 360CityArena's do."""
