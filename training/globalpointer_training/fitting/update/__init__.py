"""Training on from a finished model."""
