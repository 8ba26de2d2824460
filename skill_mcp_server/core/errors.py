"""Lists the failures that are expected, with messages written for whoever has to act on them."""


class Error(Exception):
    """Is an expected failure. Its message names the cause and the next step, and is shown as it is."""


class SettingsError(Error):
    """A flag, variable, config file or source is wrong, so the command cannot start."""


class LimitError(Error):
    """Something is too large to be stored."""


class UnknownToolError(Error):
    """No tool has this name. MCP reports it as a protocol error, not as a result."""


class UnknownSkillError(Error):
    """Nothing in the catalog has this name, served or not."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(cause + advice)
        self.cause = cause
        """The message without the advice, which only a model can follow."""


class FormatError(Error):
    """A file cannot be read as what it is meant to be."""

    def __init__(self, message: str, *, fix: str, line: int = 1, path: str | None = None) -> None:
        super().__init__(f"{message} {fix}")
        self.message = message
        self.fix = fix
        self.line = line
        self.path = path


def reason(error: OSError) -> str:
    """Returns the system's words for a failure, without the error number."""
    return error.strerror or str(error)


def message_of(error: Exception) -> str:
    """Returns what to tell a person about a failure that is expected, or that the system reported."""
    if isinstance(error, OSError):
        return f"The system refused: {reason_and_path(error)}."
    return str(error)


def reason_and_path(error: OSError) -> str:
    return f"{reason(error)}: {error.filename}" if error.filename else reason(error)
