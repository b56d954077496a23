"""From a panorama and its depth to a path, and to a folder with a splat scene."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import atomic, check_writable, require_suffix
from ..base.progress import Progress, silent
from ..base.settings import DEFAULT_PRESET, PRESETS, DepthKind, Fill, Preset, SceneSettings, look_up
from ..depth.depth import Depth
from ..depth.files import read_depth
from ..panorama.files import read_panorama
from ..panorama.panorama import Panorama
from ..splat.compositors import probe
from ..splat.ply import write_ply
from ..splat.render import Renderer
from ..splat.splats import Splats
from ..surface.surface import Surface
from ..trajectory.planner import plan_ring
from ..trajectory.trajectory import Trajectory, read_trajectory
from .explore import explore
from .fitting import fit_surface
from .preview import preview
from .report import Stages, hardware, versions

SCENE_FILES = "scene.ply", "path.json", "preview.jpg", "report.json"


@dataclass(frozen=True)
class Scene:
    splats: Splats
    trajectory: Trajectory
    preview: Image.Image
    report: dict[str, Any]

    def write(self, files: list[Path]) -> None:
        """To paths in the order of SCENE_FILES."""
        write_ply(self.splats, files[0])
        files[1].write_text(self.trajectory.to_json(), "utf-8")
        self.preview.save(files[2], quality=90)
        files[3].write_text(json.dumps(self.report, indent=2) + "\n", "utf-8")


def build_scene(
    panorama: Panorama,
    depth: Depth,
    trajectory: Trajectory | None,
    settings: SceneSettings,
    device: torch.device,
    progress: Progress,
) -> Scene:
    stage = Stages(device)
    with stage("surface"):
        surface = Surface.build(panorama, depth, progress)
    with stage("plan"):
        trajectory = trajectory or plan_ring(surface, settings.ring)
    with stage("explore"):
        surface = explore(surface, trajectory, settings.explore, progress)
    with stage("fit"):
        splats = fit_surface(surface, trajectory, settings.fit, device, progress)
    with stage("preview"):
        picture = Image.fromarray(preview(Renderer(splats, device), trajectory, min(surface.panorama.height, 400)))
    report = {
        "version": 1,
        "splats": len(splats),
        "notes": list(depth.notes),
        "settings": asdict(settings),
        "models": {},
        "backend": {"compositor": probe.best(device), "device": hardware(device)},
        "versions": versions(),
        "stages": stage.costs,
    }
    return Scene(splats, trajectory, picture, report)


def _read(panorama: str | Path, depth: str | Path | None, settings: SceneSettings) -> tuple[Panorama, Depth]:
    picture = read_panorama(Path(panorama))
    if depth is None:
        raise InputError(panorama, "no depth was given", "Add --depth FILE, or --depth ground for a floor under a dome")
    return picture, read_depth(depth, settings.depth)


def scene(
    panorama: str | Path,
    *,
    out: str | Path,
    depth: str | Path | None = None,
    depth_kind: DepthKind | None = None,
    camera_height: float | None = None,
    path: str | Path | Trajectory | None = None,
    preset: Preset = DEFAULT_PRESET,
    fill: Fill | None = None,
    stops: int | None = None,
    steps: int | None = None,
    max_splats: int | None = None,
    seed: int | None = None,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Build a splat scene in the folder `out`, and return its report. Settings left as None come from the preset."""
    base = look_up("preset", preset, PRESETS)
    settings = replace(
        base,
        depth=base.depth.override(kind=depth_kind, camera_height=camera_height),
        explore=base.explore.override(fill=fill, stops=stops),
        fit=base.fit.override(steps=steps, max_splats=max_splats, seed=seed),
    )
    files = [Path(out, name) for name in SCENE_FILES]
    path_file = Path(path).resolve() if isinstance(path, str | Path) else None
    trajectory = read_trajectory(Path(path)) if isinstance(path, str | Path) else path
    # A path.json that `plan` left in the same folder is this run's input, not an earlier result.
    check_writable(*(file for file in files if file.resolve() != path_file), force=force)
    path_text = path_file.read_bytes() if path_file else None
    built = build_scene(*_read(panorama, depth, settings), trajectory, settings, choose_device(device), progress)
    with atomic(*files) as drafts:
        built.write(drafts)
        if path_text:
            drafts[1].write_bytes(path_text)  # with any keys of the user's own
    return built.report


def plan(
    panorama: str | Path,
    *,
    out: str | Path,
    depth: str | Path | None = None,
    depth_kind: DepthKind | None = None,
    camera_height: float | None = None,
    reach: float | None = None,
    clearance: float | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Trajectory:
    """Write the ring that `scene` would walk to the file `out`, and return it."""
    base = SceneSettings()
    settings = replace(
        base,
        depth=base.depth.override(kind=depth_kind, camera_height=camera_height),
        ring=base.ring.override(reach=reach, clearance=clearance),
    )
    require_suffix(Path(out), ".json")
    check_writable(Path(out), force=force)
    ring = plan_ring(Surface.build(*_read(panorama, depth, settings), progress), settings.ring)
    with atomic(Path(out)) as (draft,):
        draft.write_text(ring.to_json(), "utf-8")
    return ring
