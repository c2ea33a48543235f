"""How loading and saving fail."""

from ndscript.typesys.errors import Error


class ArchiveError(Error):
    """A file is no archive that can be loaded, or a model cannot be saved. The message names the cause."""


class DamageError(Exception):
    """What is wrong with a part of an archive. `loading` adds the file's name."""
