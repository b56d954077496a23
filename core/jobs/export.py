"""Splats to what another tool reads: a splat file, a web page, a mesh or a data set."""

from pathlib import Path
from typing import TYPE_CHECKING, get_args

import torch

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, claimed, require_suffix, require_writable
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import look_up
from ..base.targets import TARGETS, TITLE, Axes, ExportSettings, Kind, Suffix, Target
from ..export.gltf import write_splat_glb
from ..splat.axes import from_file, turned
from ..splat.dot_splat import write_dot_splat
from ..splat.formats import read_splats
from ..splat.ply import write_ply
from ..splat.splats import Splats
from ..splat.spz import write_spz

if TYPE_CHECKING:
    from ..graph.graph import SceneGraph
    from ..trajectory.trajectory import Trajectory

CPU, PLAIN = torch.device("cpu"), ExportSettings()


def target_settings(target: str | None) -> ExportSettings:
    return PLAIN if target is None else look_up("target", target, TARGETS)


def suffix_of(settings: ExportSettings) -> str:
    return {"splats": settings.suffix, "mesh": ".glb", "dataset": ""}[settings.kind]


def draws(splats: Splats, settings: ExportSettings) -> bool:
    """Whether the export takes pictures of the splats, as opposed to converting them."""
    return settings.kind != "splats" or len(splats) > settings.max_splats


def save_splats(
    splats: Splats,
    out: Path,
    settings: ExportSettings = PLAIN,
    trajectory: "Trajectory | None" = None,
    graph: "SceneGraph | None" = None,
    title: str = TITLE,
    device: torch.device = CPU,
    progress: Progress = silent,
) -> None:
    """`out` is a folder for a data set. Otherwise its suffix names the format."""
    fields = splats.means, splats.scales, splats.quats, splats.opacities, splats.colours
    if not len(splats) or not all(field.sum().isfinite() for field in fields):
        raise InputError("splats", "are empty, or hold values that are not numbers", "Check what made them")
    # What draws splats is imported where it is needed, since a plain conversion is over before numba has loaded.
    if draws(splats, settings):
        from ..export.viewpoints import find_viewpoints

        viewpoints = find_viewpoints(splats, trajectory, device)
    if settings.kind == "dataset":
        from ..export.dataset import write_dataset

        return write_dataset(splats, out, viewpoints.cameras(6 * settings.stops, settings.size), device, progress)
    with atomic(out) as (draft,):
        if settings.kind == "mesh":
            from ..export.mesh import write_mesh

            return write_mesh(splats, draft, viewpoints, graph, settings.max_triangles, device, progress)
        if len(splats) > settings.max_splats:
            from ..export.reduce import reduce_splats

            logger.info(f"Merging {len(splats):,} splats into {settings.max_splats:,}.")
            splats = reduce_splats(splats, settings.max_splats, viewpoints, settings.steps, device, progress)
        progress("Exporting", 0, 1)
        _write(splats, draft, settings, trajectory, title)
        progress("Exporting", 1, 1)


def _write(splats: Splats, path: Path, settings: ExportSettings, trajectory: "Trajectory | None", title: str) -> None:
    match path.suffix.lower():
        case ".ply":
            write_ply(turned(splats, from_file(settings.axes)), path, settings.pad)
        case ".spz":
            write_spz(turned(splats, from_file(settings.axes)), path, settings.spz_version)
        case ".splat":
            write_dot_splat(turned(splats, from_file(settings.axes)), path)
        case ".glb":
            write_splat_glb(splats, path)
        case _:
            from ..splat.page import write_page

            write_page(splats, path, trajectory, title)


# The options that only some outputs heed, by suffix or kind. Given for any other, they are a mistake.
_SPLAT_FILES = get_args(Suffix)
_HEEDED_BY = {
    "axes": (".ply", ".spz", ".splat"),
    "pad": (".ply",),
    "spz_version": (".spz",),
    "max_splats": _SPLAT_FILES,
    "steps": _SPLAT_FILES,
    "max_triangles": ("mesh",),
    "stops": ("dataset",),
    "size": ("dataset",),
}


def export(
    splats: str | Path,
    *,
    out: str | Path,
    target: Target | None = None,
    kind: Kind = ExportSettings.kind,
    max_splats: int | None = None,
    steps: int | None = None,
    axes: Axes | None = None,
    input_axes: Axes = ExportSettings.axes,
    pad: bool | None = None,
    spz_version: int | None = None,
    max_triangles: int | None = None,
    stops: int | None = None,
    size: int | None = None,
    path: "str | Path | Trajectory | None" = None,
    graph: str | Path | None = None,
    title: str = TITLE,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> Path:
    """Write a .ply, .spz or .splat file in the format of `out`'s suffix, or as a mesh or a data set; returns `out`.

    `target` gives defaults, and a suffix to an `out` that has none. `path` and `graph` default to path.json and
    graph.json beside the splats.
    """
    options = {name: value for name, value in locals().items() if name in _HEEDED_BY and value is not None}
    source, settings = Path(splats), target_settings(target).override(kind=kind, **options)
    out, files = _outputs(Path(out), settings, target is not None or kind == "mesh")
    with claimed(files[0]):
        require_writable(*files, force=force)  # first, so that a folder is named as one
        if kind != "dataset":
            require_suffix(out, *((".glb",) if kind == "mesh" else _SPLAT_FILES))
        form = out.suffix.lower() if kind == "splats" else kind
        for name in options:
            if form not in _HEEDED_BY[name]:
                raise InputError(
                    name.replace("_", " "), f"is for {', '.join(_HEEDED_BY[name])}, not {form}", "Leave it out"
                )
        scene = read_splats(source, input_axes)
        # A plain conversion needs neither file, nor a GPU, and so does not fail over them.
        drawn = draws(scene, settings)
        trajectory = _trajectory(path or _beside(source, "path.json", drawn or form == ".html"))
        things = _graph(graph or _beside(source, "graph.json", kind == "mesh"))
        save_splats(scene, out, settings, trajectory, things, title, choose_device(device) if drawn else CPU, progress)
    return out


def _outputs(out: Path, settings: ExportSettings, may_lack_suffix: bool) -> tuple[Path, list[Path]]:
    """The result's whole name, and its files."""
    if settings.kind == "dataset":
        from ..export.dataset import dataset_files

        return out, dataset_files(out, 6 * settings.stops)
    if may_lack_suffix and not out.suffix and not out.is_dir():
        out = out.with_suffix(suffix_of(settings))
    return out, [out]


def _beside(source: Path, name: str, needed: bool) -> Path | None:
    return source.with_name(name) if needed and source.with_name(name).is_file() else None


def _trajectory(path: "str | Path | Trajectory | None") -> "Trajectory | None":
    if not isinstance(path, str | Path):
        return path
    from ..trajectory.trajectory import read_trajectory

    return read_trajectory(Path(path))


def _graph(path: str | Path | None) -> "SceneGraph | None":
    if path is None:
        return None
    from ..graph.graph import read_graph

    return read_graph(Path(path))
