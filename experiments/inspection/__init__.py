"""The implementation of `inspect`."""
