"""From the user's sources to training windows."""
