"""Values, errors and the small interfaces that every other layer shares."""
