"""A whole run on a sample that comes with the package."""
