"""Statistics of data, scores of predictions, and both as text."""
