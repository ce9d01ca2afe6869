"""The errors that reach a user as one message, with no traceback."""


class KernelOptError(Exception):
    """The job could not be done. The message names the cause and, where there is one, the remedy."""


class Aborted(KernelOptError):
    """The user asked to stop at once."""

    def __init__(self) -> None:
        super().__init__("interrupted")
