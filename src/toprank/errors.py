"""Errors that a user can act on. The command prints them without a traceback."""


class ToprankError(Exception):
    """Base class. The message names the cause and says what to do next.

    It names Python's arguments in backticks, as `label_field`. The command prints them as its options.
    """


class InputError(ToprankError, ValueError):
    """A file, column or setting cannot be used as given."""


class SetupError(ToprankError):
    """Something that must be installed or fetched first is missing."""
