"""A user's rules, terms and catalogue."""
