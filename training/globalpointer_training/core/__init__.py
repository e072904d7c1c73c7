"""The document, errors and safe outputs."""
