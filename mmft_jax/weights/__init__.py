"""Importers of outside weights, and the model registry."""
