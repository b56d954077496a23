"""What a command shows while it works, and how it fails."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich import progress as bars
from rich.console import Console

from ..core.base.errors import InputError
from ..core.base.progress import Progress


def say(message: str) -> None:
    """To stderr, which unlike a redirected stdout on Windows can take any file name."""
    typer.echo(message, err=True)


class _Notes(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self.console = console

    def emit(self, record: logging.LogRecord) -> None:
        self.console.out(f"Note: {record.getMessage()}", highlight=False)


@contextmanager
def working() -> Iterator[Progress]:
    """Draw a bar for each stage. Bad input ends in one message and status 2; a failing disk in status 1."""
    console, logger = Console(stderr=True), logging.getLogger("panoroam")
    columns = (
        "{task.description:<12}",
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    display, notes = bars.Progress(*columns, console=console, disable=not console.is_terminal), _Notes(console)
    tasks: dict[str, bars.TaskID] = {}

    def progress(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            tasks[stage] = display.add_task(stage)
            display.start()
            if not console.is_terminal:
                console.out(f"{stage}...", highlight=False)
        display.update(tasks[stage], completed=done, total=total)

    logger.addHandler(notes)
    try:
        try:
            yield progress
        finally:
            logger.removeHandler(notes)
            if tasks and console.is_terminal:
                display.stop()
    except (InputError, OSError) as error:
        say(f"Error: {error}")
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None
