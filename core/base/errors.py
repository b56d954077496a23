"""The errors that users are meant to read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


class InputError(ValueError):
    """Bad input. The message names what was wrong with it and how to put that right."""

    def __init__(self, subject: str | Path, cause: str, cure: str) -> None:
        super().__init__(subject, cause, cure)

    def __str__(self) -> str:
        return "{}: {}. {}.".format(*self.args)


class Setback(InputError):
    """A disk, a server, a model or another run is at fault, not the input. The same command may work later."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error, and those that led to it."""
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(name, f"{value} is out of range", f"Give a value from {low} to {high}")


def require_finite(values: "Tensor", maker: str) -> None:
    if not values.isfinite().all():
        cure = "Check that the weights are whole, and lower the guidance or any LoRA's strength"
        raise Setback(maker, "gave values that are not numbers", cure) from None
