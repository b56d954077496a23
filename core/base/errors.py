"""The one error that users are meant to read."""

from pathlib import Path


class InputError(ValueError):
    """Bad input. The message names what was wrong with it and how to put that right."""

    def __init__(self, subject: str | Path, cause: str, cure: str) -> None:
        super().__init__(subject, cause, cure)

    def __str__(self) -> str:
        return "{}: {}. {}.".format(*self.args)


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(name, f"{value} is out of range", f"Give a value from {low} to {high}")
