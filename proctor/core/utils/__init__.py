"""General helpers that know nothing of robots or studies: files, locks, YAML and spreadsheets."""
