"""Sharing the model and the interpreter among requests."""
