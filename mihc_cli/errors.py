"""The one error that users are meant to see."""


class MihcError(Exception):
    """A problem the user can fix. The message is one line that names the cause and, where there is one, the fix."""
