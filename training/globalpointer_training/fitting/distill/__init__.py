"""A small student from a larger teacher."""
