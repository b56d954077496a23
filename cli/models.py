"""Listing, fetching and locating models."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

from ..core.base import models
from ..core.base.settings import look_up
from .console import say, working
from .options import group

app = group("List, fetch and locate the models. With no command, list them.")


def _show(line: str) -> None:
    """As bytes, since on Windows a redirected stdout cannot take every file name as text."""
    typer.echo(os.fsencode(line))


@app.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_models()


@app.command("list")
def list_models() -> None:
    """Show every model's size, terms and place on this machine."""
    for name, model in models.MODELS.items():
        typer.echo(f"{name:<14}{model.size:<8}{model.repository} {model.file}\n{'':<22}{model.terms}")
        _show(f"{'':<22}{models.find(name) or 'not on this machine'}")


@app.command()
def locate(name: Annotated[str, Argument(help=", ".join(models.MODELS))]) -> None:
    """Print where a model is."""
    with working():
        _show(str(models.locate(name)))


@app.command()
def fetch(
    names: Annotated[
        list[str], Argument(metavar="NAME...", help=f"{', '.join(models.MODELS)}; or: {', '.join(models.GROUPS)}.")
    ],
    yes: Annotated[bool, Option("--yes", help="Accept the terms without being asked.")] = False,
    again: Annotated[bool, Option("--again", help="Also those that are found, to finish a download.")] = False,
) -> None:
    """Download models from Hugging Face into its cache, after showing their sizes and terms."""
    with working():
        names = [member for name in names for member in models.GROUPS.get(name, [name])]
        wanted = {name: look_up("model", name, models.MODELS) for name in names}
        missing = [name for name in wanted if again or not models.find(name)]
        for name in missing:
            say(f"{name}, from {wanted[name].repository}. {wanted[name].terms}.")
            size = models.size_on_hub(name)  # a mirror may not say
            say(f"  {size / 1e9:.2f} GB" if size else f"  about {wanted[name].size}")
        if missing and not yes:
            typer.confirm("Fetch on these terms?", abort=True, err=True)
        for name in wanted:
            say(f"{name}: {models.fetch(name) if name in missing else models.find(name)}")
