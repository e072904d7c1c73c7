"""Readers and writers. They work on plain dicts, and import neither torch nor transformers."""
