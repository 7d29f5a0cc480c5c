"""The model families, and loading a tracker by name or from a run directory."""
