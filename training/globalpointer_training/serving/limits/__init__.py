"""What a client may ask for, and how it is refused."""
