"""Opens a study, schedules its attempts, runs them and commits their results. It knows no protocol."""
