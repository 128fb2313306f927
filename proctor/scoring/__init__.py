"""Statistics, imports and the report, for every protocol."""
