"""Add to a finished scene what another path, or a video, shows to be missing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..base.device import choose_device
from ..base.drafts import recover
from ..base.errors import InputError
from ..base.files import check_spared, digest, reserved
from ..base.notes import logger
from ..base.progress import Progress, silent, track
from ..base.settings import DEFAULT_PRESET, LIFT_PRESETS, PRESETS, LiftSettings, Preset, look_up
from ..base.targets import Axes, ExportSettings
from ..depth.depth import Depth
from ..lift.standing import Standing, in_backdrop
from ..lift.witness import HIDDEN, SHOWN, THROUGH, Witness, from_behind, nearest
from ..panorama.panorama import Panorama
from ..sphere.cameras import turned_cube
from ..sphere.directions import panorama_rays
from ..sphere.images import dilate
from ..splat.fit import Target, fit
from ..splat.formats import read_splats
from ..splat.seed import seed_layers
from ..splat.splats import Splats
from ..surface.layer import Layer
from ..surface.surface import ORIGIN, Surface, View
from ..trajectory.planner import require_passable
from ..trajectory.trajectory import MAX_LOOKOUTS, Trajectory, read_trajectory
from ..video.video import Video, read_video
from .explore import fill_from, patch, places_to_explore
from .fitting import SEEDED, SOURCE_EVERY, face_size
from .lift import Lifted, asked_path, reconstruct, video_mask
from .report import Stages
from .result import EXTRAS, RESULT_FILES, Result, collecting_notes
from .resume import resuming

REMEMBERED = 8  # places of an earlier path that are kept, as lookouts, to say where space is known to be empty
GLANCE = 128  # rows of the view from each of them


def grow_along(
    splats: Splats,
    trajectory: Trajectory,
    earlier: np.ndarray,
    settings: LiftSettings,
    stage: Stages,
    progress: Progress,
) -> Splats:
    """Fill the holes that a path sees. `earlier` are [N, 3] places that the scene was made for."""
    stage.depend_on(trajectory, earlier, settings)
    old = Standing(splats, stage.device)

    def surveyed() -> Surface:
        start = old.view(ORIGIN, min(settings.explore.width // 2, max(math.isqrt(len(splats)), GLANCE)))
        surface = Surface.build(Panorama(start.image), Depth(start.distance), progress)
        for place in track(earlier, "Looking round", progress):
            surface = surface.after_seeing(old.view(place, GLANCE))
        require_passable(surface, trajectory)
        return surface

    surface = stage.kept("surface", surveyed)
    return _joined(splats, stage.kept("explore", partial(_missing, old, surface, trajectory, settings, progress)))


def _missing(
    old: Standing, surface: Surface, trajectory: Trajectory, settings: LiftSettings, progress: Progress
) -> Splats | None:
    new = list[Layer]()

    def fill(surface: Surface, view: View) -> Surface:
        """What the splats have there already is taken over, and only the rest is invented."""
        shown = old.view(view.position, len(view.distance))
        surface = surface.fuse(shown, (view.distance == 0) & (shown.distance > 0))
        view, count = surface.cast(view.position, panorama_rays(len(view.distance))), len(surface.layers)
        surface = patch(surface, view) if (view.distance == 0).any() else surface
        for layer in surface.layers[count:]:
            missing = (layer.distance > 0) & ((shown.distance == 0) | (shown.distance > 1.25 * layer.distance))
            new.append(replace(layer, distance=layer.distance * dilate(missing, 1) * (layer.distance < surface.sky)))
        return surface

    fill_from(surface, places_to_explore(surface, trajectory, settings.explore), settings.explore, progress, fill)
    return seed_layers([], new, settings.fit, settings.fit.max_splats) if _any(new) else None


def grow_by_video(
    splats: Splats,
    video: Video,
    asked: Trajectory,
    settings: LiftSettings,
    stage: Stages,
    progress: Progress,
    mask: np.ndarray | None = None,
) -> Lifted:
    """What the video saw replaces what was invented, and never what was seen. It starts at the path's first point."""
    old, start = Standing(splats, stage.device), asked.points[0].astype(np.float32)
    stage.depend_on(start)
    known = stage.kept("surface", partial(old.view, start, min(video.height, 512)))
    found = reconstruct(video, asked, Depth(known.distance), settings, stage, progress, known.image, mask)

    def fitted() -> tuple[torch.Tensor, Splats | None]:
        layers = [replace(layer, origin=layer.origin + start) for layer in (*found.seen, *found.invented)]
        stations = [Witness(own.layer.origin + start, own.layer.distance * ~own.masked) for own in found.stations]
        source = _Known(old.view(ORIGIN, found.frames.rows) if start.any() else known, found.surface.sky)
        views = [source] + [
            _Known(old.view(station.origin, min(found.frames.rows, 256)), found.surface.sky, source)
            for station in track(stations, "Comparing", progress)
        ]
        stays = ~_outdated(splats, stations)
        seen = [_without_known(layer, views, guess=False) for layer in layers[: len(stations)]]
        invented = [_without_known(layer, views, guess=True) for layer in layers[len(stations) :]]
        if not _any([*seen, *invented]):
            return stays, None
        fitting, budget = replace(settings.fit, steps=found.steps(settings)), settings.fit.max_splats
        seeds = seed_layers(seen, invented, fitting, int(SEEDED * budget))
        beside = splats.where(stays & ~in_backdrop(splats))
        targets = _reminded(found.targets(settings, start), old, found.frames.raw.shape[1], fitting.seed)
        return stays, fit(seeds, targets, budget, fitting, stage.device, progress, beside)

    stays, added = stage.kept("fit", fitted)
    walked = replace(found.trajectory, points=(found.trajectory.points + start).round(5))
    return Lifted(_joined(splats.where(stays), added), walked, found.depth, found.summary(settings))


def _reminded(targets: Iterator[Target], old: Standing, rows: int, seed: int) -> Iterator[Target]:
    """With views of the old scene from its source in between, so that what is added does not spoil them."""
    rng = np.random.default_rng(seed)
    while True:
        for camera in turned_cube(ORIGIN, face_size(rows), rng):
            yield from islice(targets, SOURCE_EVERY - 1)
            yield Target(camera, old.surveyor.picture(camera))


def _outdated(splats: Splats, stations: Sequence[Witness]) -> torch.Tensor:
    """[N]: invented splats that a station saw through, or saw the real thing in place of."""
    outdated = torch.zeros(len(splats), dtype=torch.bool)
    if splats.invented is not None:
        guesses = splats.invented & ~in_backdrop(splats)
        points = splats.means[guesses].numpy()
        verdicts = [station(points)[0] != HIDDEN for station in stations]
        outdated[guesses] = torch.from_numpy(np.any(verdicts, 0))
    return outdated


class _Known(Witness):
    """A view of the old scene. What the `source` saw only from the other side does not count as seen."""

    def __init__(self, view: View, sky: float, source: Witness | None = None) -> None:
        super().__init__(view.position, np.where(view.distance > 0, view.distance, np.float32(sky)))
        self.seen = view.seen.copy()
        if source:
            self.seen[view.seen] = ~from_behind([source], self.points(view.seen), self.origin)


def _without_known(layer: Layer, views: Sequence[_Known], guess: bool) -> Layer:
    """Less what the old scene shows already, and what would hide that. Only in the first view has it no gaps."""
    present = layer.distance > 0
    points, known = Witness(layer.origin, layer.distance).points(present), np.zeros(present.sum(), bool)
    for index in nearest(views, layer.origin):
        verdicts, pixels = views[index](points, layer.origin)
        known |= np.isin(verdicts, (SHOWN, THROUGH) if guess or not index else SHOWN) & views[index].seen.take(pixels)
        known |= (verdicts == SHOWN) & guess
    present[present] = ~known
    return replace(layer, distance=layer.distance * dilate(present, 1))


def _any(layers: Sequence[Layer]) -> bool:
    return any(layer.distance.any() for layer in layers)


def _joined(old: Splats, added: Splats | None) -> Splats:
    if added is None:
        logger.warning("Nothing was found to be missing.")
        return old
    if old.invented is None:
        logger.warning("These splats do not say which were invented, so none was replaced. A scene.ply does say.")
    return Splats.join([old, added])


def grow(
    splats: str | Path,
    *,
    path: str | Path | Trajectory,
    out: str | Path,
    video: str | Path | None = None,
    mask: str | Path | None = None,
    preset: Preset = DEFAULT_PRESET,
    steps: int | None = None,
    max_splats: int | None = None,
    input_axes: Axes = ExportSettings.axes,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Write the scene with what is missing along `path`, or what `video` shows along it, to the folder `out`."""
    settings = look_up("preset", preset, LIFT_PRESETS).changed(steps=steps, max_splats=max_splats)
    if video is None and steps is not None:
        raise InputError("steps", "without a video nothing is fitted", "Leave it out, or add --video")
    if video is None and mask is not None:
        raise InputError("mask", "it hides part of a video, and none was given", "Leave it out, or add --video")
    if video is None:
        settings = replace(settings, explore=PRESETS[preset].explore.override(fill="classical"))
    graph, in_place = Path(splats).with_name("graph.json"), Path(splats).parent.resolve() == Path(out).resolve()
    if not in_place:
        recover(graph.parent)  # or a killed run could be hiding the graph and the path
    names = *RESULT_FILES, *[graph.name] * (graph.is_file() and not in_place)
    files, chosen = {name: Path(out, name) for name in names}, choose_device(device)
    check_spared([path, mask], files.values())
    with reserved(*files.values(), force=force):
        source, earlier = None if video is None else read_video(Path(video)), _earlier_places(Path(splats))
        route, ignored = asked_path(path, source), video_mask(mask)
        old = read_splats(Path(splats), input_axes)
        with collecting_notes(None) as notes, resuming(out, chosen) as stage:
            stage.depend_on([digest(Path(file)) for file in (splats, video) if file is not None], input_axes)
            if source is None:
                grown = grow_along(old, route, earlier, settings, stage, progress)
            else:
                lifted = grow_by_video(old, source, route, settings, stage, progress, ignored)
                grown, route = lifted.splats, lifted.trajectory
        route = replace(route, lookouts=np.vstack([route.lookouts, earlier])[:MAX_LOOKOUTS].round(3))
        result = Result.of(
            grown, route, 400, stage, {"splats_before": len(old), "notes": notes, "settings": asdict(settings)}
        )
        with stage.finishing(files, result.outdates(files, map(graph.with_name, EXTRAS))) as drafts:
            if graph.name in files:
                drafts[graph.name].write_bytes(graph.read_bytes())
            result.write(drafts, Path(out).resolve().name)
    return result.report


def _earlier_places(splats: Path) -> np.ndarray:
    """From the path.json beside a scene."""
    if not (file := splats.with_name("path.json")).is_file():
        return np.zeros((0, 3))
    earlier = read_trajectory(file)
    return np.vstack([earlier.sample(REMEMBERED, steady=True), earlier.lookouts])
