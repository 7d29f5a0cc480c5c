"""File formats and frame sources."""
