"""`python -m panoroam`."""

from .cli.commands import app

app(prog_name="panoroam")
