"""Learning from raw texts, and from labels that are incomplete or partly wrong."""
