"""What a command shows while it works, and how it fails."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer
from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

from ..core.base.errors import InputError, causes
from ..core.base.notes import hearing_notes

if TYPE_CHECKING:
    import numpy as np

PICTURE_WIDTH = 80  # characters


def say(message: str) -> None:
    """To stderr, which unlike a redirected stdout on Windows can take any file name."""
    typer.echo(message, err=True)


class Display(bars.Progress):
    """A bar for each stage, under the newest frame."""

    def __init__(self, console: Console) -> None:
        self.picture: list[Text] = []
        self.stages: dict[str, bars.TaskID] = {}
        remaining = bars.TimeRemainingColumn(elapsed_when_finished=True)
        columns = "{task.description:<12}", bars.BarColumn(), bars.MofNCompleteColumn(), remaining
        # A step of refine can take minutes, and the time left is worked out from the steps in this period.
        super().__init__(*columns, console=console, disable=not console.is_terminal, speed_estimate_period=7200)

    def progress(self, stage: str, done: int, total: int) -> None:
        if stage not in self.stages:
            self.stages[stage] = self.add_task(stage, total=total, completed=done)
            self.start()
            if not self.console.is_terminal:
                self.console.out(f"{stage}...", highlight=False)
        self.update(self.stages[stage], completed=done, total=total)

    def show(self, frames: "np.ndarray") -> None:
        """The last of [N, H, 2H, 3] bytes, at two pixels to a character."""
        if self.console.is_terminal and self.console.color_system and not self.console.options.ascii_only:
            from ..core.sphere.images import resize

            lines = min(PICTURE_WIDTH // 4, self.console.width // 4, self.console.height - len(self.stages) - 2)
            rows = resize(frames[-1], 2 * max(lines, 1))
            colours = [[f"#{pixel.tobytes().hex()}" for pixel in row] for row in rows]
            self.picture = [
                Text.assemble(*(("▀", f"{upper} on {lower}") for upper, lower in zip(*pair, strict=True)))
                for pair in zip(colours[::2], colours[1::2], strict=True)
            ]

    def get_renderables(self) -> Iterable[RenderableType]:
        return [*self.picture, *super().get_renderables()]


@contextmanager
def working() -> Iterator[Display]:
    """Bad input or a full disk ends in one message and status 2; a failing disk in status 1; Ctrl-C in 130."""
    from ..core.base.files import needing_space

    display = Display(Console(stderr=True))

    def note(level: int, message: str) -> None:
        display.console.out(f"Note: {message}" if level >= logging.WARNING else message, highlight=False)

    try:
        try:
            with hearing_notes(note), needing_space():
                yield display
        finally:
            if display.stages and display.console.is_terminal:
                display.stop()
    except (Exception, KeyboardInterrupt) as error:
        if any(isinstance(cause, KeyboardInterrupt) for cause in causes(error)):  # compiled code wraps it in others
            say("Stopped.")
            raise typer.Exit(130) from None
        if not isinstance(error, InputError | OSError):
            raise
        say(f"Error: {error}")
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
