"""From a prompt, a photo or a panorama to a path, and to a folder with a splat scene."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..base import models
from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, check_spared, claimed, require_suffix, require_writable, reserved
from ..base.progress import Progress, silent
from ..base.settings import FitSettings, SceneSettings
from ..base.store import fingerprint_files
from ..depth.estimate import predict_depth
from ..graph.describers import MODEL_VARIABLE, URL_VARIABLE
from ..graph.graph import NAMELESS, SceneGraph
from ..panorama.files import write_panorama
from ..panorama.panorama import Panorama
from ..surface.surface import Surface
from ..trajectory.planner import plan_path
from ..trajectory.trajectory import Trajectory
from .detail import enlarged, with_detail
from .explore import explore, explore_with_models
from .fitting import fit_surface
from .objects import build_graph
from .pano import generate
from .region import sound_region
from .report import Made, Stages
from .result import RESULT_FILES, Result, collecting_notes
from .resume import GENERATED, resuming
from .scene_inputs import Inputs
from .scene_options import SceneOptions
from .shelf import Shelf

SCENE_FILES = *RESULT_FILES, "graph.json"


@dataclass(frozen=True)
class Scene:
    panorama: Panorama
    graph: SceneGraph
    result: Result

    def write(self, files: dict[str, Path], title: str) -> None:
        """Those that are named."""
        if "graph.json" in files:
            files["graph.json"].write_text(self.graph.to_json(), "utf-8")
        if "panorama.png" in files:
            write_panorama(self.panorama.image, files["panorama.png"], invented=self.panorama.missing)
        self.result.write(files, title)


def _kept(name: str, make: Callable[[], Made], stage: Stages, shelf: Shelf, shared: Surface | None = None) -> Made:
    """With the names of the models that made it, for the report."""
    made, used = stage.kept(name, lambda: (make(), dict(shelf.used)), shared)
    shelf.used.update(used)
    return made


def _lay_out(
    panorama: Panorama, given: Inputs, settings: SceneSettings, shelf: Shelf, stage: Stages
) -> tuple[Surface, SceneGraph, Trajectory]:
    asked, progress = given.asked, shelf.progress
    depth = given.depth or _kept(
        "depth", lambda: predict_depth(panorama.image, shelf.depth(), settings.depth, progress), stage, shelf
    )
    with stage("surface"):  # not kept: it is large, and always comes out the same
        surface = Surface.build(panorama, depth, progress)
    graph = _kept(
        "graph", lambda: build_graph(surface, settings.graph, given.graph, asked.prompt or "", shelf), stage, shelf
    )
    trajectory = stage.kept(
        "plan", lambda: given.trajectory or plan_path(surface, graph, settings.ring, asked.visits(), progress)
    )
    return surface, graph, trajectory


def _explore(
    surface: Surface, trajectory: Trajectory, graph: SceneGraph, prompt: str, settings: SceneSettings, shelf: Shelf
) -> tuple[Surface, dict[str, Any]]:
    if settings.explore.fill == "motion":
        surface = explore_with_models(surface, trajectory, settings, graph, prompt, shelf)
    else:
        surface = explore(surface, trajectory, settings.explore, shelf.progress)
    shelf.clear()
    return surface, sound_region(surface, settings.ring.clearance)


def _upscale(surface: Surface, generated: bool, shelf: Shelf) -> Surface:
    upscaler = shelf.upscaler()
    source = surface.original if generated else enlarged(surface.original, upscaler, shelf.progress)
    return with_detail(surface, source, upscaler, shelf.progress)


def _model_versions(names: Iterable[str], shelf: Shelf) -> list[Any]:
    """What tells the models from others of the same names. One that is named by its hub id is known by that alone."""
    places = (shelf.chosen.get(name) or models.find(name) for name in sorted(names))
    return [place and (str(place), fingerprint_files(Path(place))) for place in places]


def _generated(given: Inputs, upscale: bool, shelf: Shelf, stage: Stages) -> Panorama:
    """It may take minutes, so it depends on nothing that a later failure could lead the user to change."""
    asked, makers = given.asked, _model_versions(["generator", "lora", *["upscaler"] * upscale], shelf)
    stage.depend_on(asked.prompt, given.photo, asked.pano_settings(), upscale, makers)
    return _kept(GENERATED, partial(generate, asked, given.photo, upscale, shelf), stage, shelf)


def build_scene(given: Inputs, settings: SceneSettings, shelf: Shelf, stage: Stages | None = None) -> Scene:
    stage, asked, generated = stage or Stages(shelf.device), given.asked, given.panorama is None
    painting = ["inpainter", "depth"] * (settings.explore.fill == "motion")
    shelf.check(*(needed := [*given.models(settings), *painting, *["upscaler"] * settings.upscale]))
    if given.graph is None and settings.graph.objects == "geometry":
        for name in (name for name in asked.visits() if not NAMELESS.fullmatch(name.casefold())):
            raise InputError("visit", f"geometry cannot find {name!r}", "Add --objects local, or give a --graph")
    # A fit that ran out of memory can be made smaller without losing the stages before it.
    before_fit = replace(given, asked=replace(asked, steps=None, max_splats=None)), replace(settings, fit=FitSettings())
    server = [os.environ.get(variable) for variable in (URL_VARIABLE, MODEL_VARIABLE)]
    with collecting_notes(given.depth) as notes:
        panorama = given.panorama or _generated(given, settings.upscale, shelf, stage)
        stage.depend_on(before_fit, server, _model_versions({*needed, *shelf.chosen}, shelf))
        surface, graph, trajectory = _lay_out(panorama, given, settings, shelf, stage)
        surface, region = _kept(
            "explore",
            partial(_explore, surface, trajectory, graph, asked.prompt or "", settings, shelf),
            stage,
            shelf,
            surface,
        )
    if settings.upscale:
        surface = _kept("upscale", partial(_upscale, surface, generated, shelf), stage, shelf, surface)
    stage.depend_on(settings.fit)
    splats = stage.kept("fit", partial(fit_surface, surface, trajectory, settings.fit, shelf.device, shelf.progress))
    report: dict[str, Any] = {"region": region, "notes": notes, "settings": asdict(settings), "models": shelf.used}
    if generated:
        report["settings"]["pano"] = {"prompt": asked.prompt, **asdict(asked.pano_settings())}
    return Scene(panorama, graph, Result.of(splats, trajectory, surface.panorama.height, stage, report))


def scene(
    panorama: str | Path | None = None,
    *,
    out: str | Path,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Build a splat scene in the folder `out`, and return its report. `options` are those of `SceneOptions`.

    If it is stopped, the same call goes on from the last stage that it finished.
    """
    asked = SceneOptions(**options)
    settings, names = asked.settings(), [*SCENE_FILES, *["panorama.png"] * (panorama is None)]
    # A path or a graph that is already in the folder is this run's input, not an earlier result.
    inputs = {"path.json": asked.path, "graph.json": asked.graph}
    own = {name: Path(source) for name, source in inputs.items() if isinstance(source, str | Path)}
    files = {
        name: Path(out, name) for name in names if name not in own or own[name].resolve() != Path(out, name).resolve()
    }
    check_spared([panorama, asked.photo, asked.remove, asked.flatten], files.values())
    with claimed(*files.values()):
        if not force and asked.graph is None and files["graph.json"].exists() and not files["scene.ply"].exists():
            raise InputError(files["graph.json"], "already exists", "Use it with --graph, or overwrite it with --force")
        require_writable(*files.values(), force=force)
        with collecting_notes(None) as on_reading:
            given = Inputs.read(panorama, asked)
        path_text = own["path.json"].read_bytes() if "path.json" in own.keys() & files.keys() else None
        shelf = Shelf(choose_device(asked.device), asked.models(), progress)
        with resuming(out, shelf.device) as stage:
            built = build_scene(given, settings, shelf, stage)
        built.result.report["notes"][:0] = on_reading
        with stage.finishing(files, built.result.outdates(files, [asked.depth, asked.graph])) as drafts:
            built.write(drafts, Path(out).resolve().name)
            if path_text:
                drafts["path.json"].write_bytes(path_text)  # with any keys of the user's own
    return built.result.report


def plan(
    panorama: str | Path,
    *,
    out: str | Path,
    graph_out: str | Path | None = None,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Trajectory:
    """Write the path that `scene` would explore to the file `out`, and return it; and its graph to `graph_out`."""
    asked, files = SceneOptions(**options), [Path(file) for file in (out, graph_out) if file is not None]
    for file in files:
        require_suffix(file, ".json")
    if len({file.resolve() for file in files}) < len(files):
        raise InputError(out, "is named for both the path and the graph", "Give two files")
    with reserved(*files, force=force):
        given, settings = Inputs.read(panorama, asked), asked.settings()
        shelf = Shelf(choose_device(asked.device), asked.models(), progress)
        shelf.check(*given.models(settings))
        assert given.panorama is not None
        _, graph, trajectory = _lay_out(given.panorama, given, settings, shelf, Stages(shelf.device))
        with atomic(*files) as drafts:
            for draft, text in zip(drafts, (trajectory.to_json(), graph.to_json()), strict=False):
                draft.write_text(text, "utf-8")
    return trajectory
