"""From a prompt, a photo or a panorama to a path, and to a folder with a splat scene."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, check_writable, require_suffix
from ..base.models import cache_folder
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import SceneSettings
from ..base.store import fingerprint
from ..depth.estimate import predict_depth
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
from .report import Stages
from .result import RESULT_FILES, Result, collecting_notes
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
        self.result.write(files, title)
        if "graph.json" in files:
            files["graph.json"].write_text(self.graph.to_json(), "utf-8")
        if "panorama.png" in files:
            write_panorama(self.panorama.image, files["panorama.png"])


def _lay_out(
    panorama: Panorama, given: Inputs, settings: SceneSettings, shelf: Shelf, stage: Stages
) -> tuple[Surface, SceneGraph, Trajectory]:
    depth = given.depth
    if depth is None:
        with stage("depth"):
            depth = predict_depth(panorama.image, shelf.depth(), settings.depth, shelf.progress)
    with stage("surface"):
        surface = Surface.build(panorama, depth, shelf.progress)
    with stage("graph"):
        graph = build_graph(surface, settings.graph, given.graph, given.asked.prompt or "", shelf)
    with stage("plan"):
        return (
            surface,
            graph,
            given.trajectory or plan_path(surface, graph, settings.ring, given.asked.visits(), shelf.progress),
        )


def build_scene(given: Inputs, settings: SceneSettings, shelf: Shelf) -> Scene:
    stage, device, progress, learned = (
        Stages(shelf.device),
        shelf.device,
        shelf.progress,
        settings.explore.fill == "motion",
    )
    shelf.check(*given.models(settings), *["inpainter", "depth"] * learned, *["upscaler"] * settings.upscale)
    if given.graph is None and settings.graph.objects == "geometry":
        for name in (name for name in given.asked.visits() if not NAMELESS.fullmatch(name.casefold())):
            raise InputError("visit", f"geometry cannot find {name!r}", "Add --objects local, or give a --graph")
    with collecting_notes(given.depth) as notes, ExitStack() as on_failure:
        if (panorama := given.panorama) is None:
            with stage("panorama"):
                panorama = generate(given.asked, given.photo, settings.upscale, shelf)
            on_failure.enter_context(_rescuing(panorama))
        surface, graph, trajectory = _lay_out(panorama, given, settings, shelf, stage)
        with stage("explore"):
            if learned:
                surface = explore_with_models(surface, trajectory, settings, graph, given.asked.prompt or "", shelf)
            else:
                surface = explore(surface, trajectory, settings.explore, progress)
            shelf.clear()
            region = sound_region(surface, settings.ring.clearance)
    if settings.upscale:
        with stage("upscale"):
            upscaler = shelf.upscaler()
            source = surface.original if given.panorama is None else enlarged(surface.original, upscaler, progress)
            surface = with_detail(surface, source, upscaler, progress)
    with stage("fit"):
        splats = fit_surface(surface, trajectory, settings.fit, device, progress)
    report: dict[str, Any] = {"region": region, "notes": notes, "settings": asdict(settings), "models": shelf.used}
    if given.panorama is None:
        report["settings"]["pano"] = {"prompt": given.asked.prompt, **asdict(given.asked.pano_settings())}
    return Scene(panorama, graph, Result.of(splats, trajectory, surface.panorama.height, stage, report))


@contextmanager
def _rescuing(panorama: Panorama) -> Iterator[None]:
    """It may have taken minutes to generate."""
    try:
        yield
    except BaseException:
        with atomic(file := cache_folder() / f"panorama-{fingerprint(panorama)[:8]}.png") as (draft,):
            write_panorama(panorama.image, draft)
        logger.info(f"The generated panorama is kept as {file}")
        raise


def scene(
    panorama: str | Path | None = None,
    *,
    out: str | Path,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Build a splat scene in the folder `out`, and return its report. `options` are those of `SceneOptions`."""
    asked = SceneOptions(**options)
    settings, names = asked.settings(), [*SCENE_FILES, *["panorama.png"] * (panorama is None)]
    # A path or a graph that is already in the folder is this run's input, not an earlier result.
    inputs = {"path.json": asked.path, "graph.json": asked.graph}
    own = {name: Path(source) for name, source in inputs.items() if isinstance(source, str | Path)}
    files = {
        name: Path(out, name) for name in names if name not in own or own[name].resolve() != Path(out, name).resolve()
    }
    if not force and asked.graph is None and files["graph.json"].exists() and not files["scene.ply"].exists():
        raise InputError(files["graph.json"], "already exists", "Use it with --graph, or overwrite it with --force")
    check_writable(*files.values(), force=force)
    given = Inputs.read(panorama, asked)
    path_text = own["path.json"].read_bytes() if "path.json" in own.keys() & files.keys() else None
    built = build_scene(given, settings, Shelf(choose_device(asked.device), asked.models(), progress))
    with atomic(*files.values()) as drafts:
        built.write(by_name := dict(zip(files, drafts, strict=True)), Path(out).resolve().name)
        if path_text:
            by_name["path.json"].write_bytes(path_text)  # with any keys of the user's own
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
    check_writable(*files, force=force)
    given, settings = Inputs.read(panorama, asked), asked.settings()
    shelf = Shelf(choose_device(asked.device), asked.models(), progress)
    shelf.check(*given.models(settings))
    assert given.panorama is not None
    _, graph, trajectory = _lay_out(given.panorama, given, settings, shelf, Stages(shelf.device))
    with atomic(*files) as drafts:
        for draft, text in zip(drafts, (trajectory.to_json(), graph.to_json()), strict=False):
            draft.write_text(text, "utf-8")
    return trajectory
