"""Continued pre-training on raw texts."""
