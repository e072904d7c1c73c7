"""The page that shows entities."""
