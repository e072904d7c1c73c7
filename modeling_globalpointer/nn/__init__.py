"""The network's layers, its losses and its decoder."""
