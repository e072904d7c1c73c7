"""The error that the command line shows with no traceback."""


class InputError(ValueError):
    """A mistake in a user's data, options or paths. The message names the place and the cause."""
