"""The page of `proctor review`. It needs only a dataset."""
