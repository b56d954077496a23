"""Splats to a file, in the format that its suffix names."""

from pathlib import Path

from ..base.files import atomic, check_writable, require_suffix
from ..base.progress import Progress, silent
from ..splat.ply import read_ply, write_ply
from ..splat.splats import Splats


def save_splats(splats: Splats, out: Path) -> None:
    with atomic(out) as (draft,):
        write_ply(splats, draft)


def export(splats: str | Path, *, out: str | Path, force: bool = False, progress: Progress = silent) -> Path:
    """Rewrite a splat .ply with the standard properties in the standard order, keeping view-dependent colour."""
    out = Path(out)
    require_suffix(out, ".ply")
    check_writable(out, force=force)
    progress("Exporting", 0, 1)
    save_splats(read_ply(Path(splats)), out)
    progress("Exporting", 1, 1)
    return out
