"""The implementation of the `benchmark` command."""
