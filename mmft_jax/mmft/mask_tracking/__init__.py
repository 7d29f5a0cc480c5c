"""The components of `MaskTracker`, as pure functions."""
