"""The commands. Each runs as `python -m experiments.NAME` and as `mmft NAME`."""
