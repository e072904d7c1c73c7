"""From bytes to rows, whatever the rows hold."""
