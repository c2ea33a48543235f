"""The root of the exception tree. It stands in the lowest layer so that every layer can derive from it."""


class Error(Exception):
    """Base of every exception that ndscript raises."""
