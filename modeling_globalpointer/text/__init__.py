"""From settings and texts to batches of tokens. It needs only NumPy and `tokenizers`."""
