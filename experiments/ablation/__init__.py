"""The implementation of `ablate`."""
