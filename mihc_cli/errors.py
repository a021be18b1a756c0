"""The one error that users are meant to see."""

# What walking a decoded file raises when it is not shaped as expected.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError)
TOO_DEEP = "it is nested more than 200 levels deep"  # the parsers get at least that far before a RecursionError


class MihcError(Exception):
    """A problem the user can fix. The message is one line that names the cause and, where there is one, the fix."""
