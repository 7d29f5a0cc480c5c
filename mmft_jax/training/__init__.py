"""One step function and one loop for every recipe, and the run directories they fill."""
