"""Training pairs, their augmentation and their batches."""
