"""Data set layouts, sequence discovery and prepared data."""
