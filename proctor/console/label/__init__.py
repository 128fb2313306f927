"""The labelling page. It needs only a study."""
