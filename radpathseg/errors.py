"""The errors that users are meant to read."""


class RadPathSegError(Exception):
    """A fault that the user can put right. The message gives the cause and the remedy."""


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that called it."""


class SeveralSeries(RadPathSegError):
    """A DICOM folder needs a choice. `choices` maps what to choose to its description."""

    def __init__(self, message: str, choices: dict[str, str]) -> None:
        super().__init__(message, choices)
        self.choices = choices

    def __str__(self) -> str:
        return str(self.args[0])
