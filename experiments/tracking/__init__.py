"""The implementation of `track`. `planner.track_sequences` is its callable core."""
