"""Failures that a user can act on. The command line prints them without a traceback."""


class OmopGramError(Exception):
    exit_status = 1


class InputError(OmopGramError):
    """Bad usage, settings or input: the same call will fail again."""

    exit_status = 2


class UnreachableError(OmopGramError):
    """The warehouse is down or locked: worth a retry."""

    exit_status = 3
