"""Labels from a large language model."""
