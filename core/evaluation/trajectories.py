"""OmniRoam's protocol (4.1, Tables 1 and 2): every method, on seven trajectories, from every test place."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from ..base.errors import InputError
from ..base.files import atomic, reserved
from ..base.judging import PAPER_METHODS, Method, ProtocolSettings, Route
from ..base.progress import Progress, silent, track
from ..base.settings import Stage, look_up
from ..base.store import fingerprint
from ..jobs.rig import Take, Watch
from ..jobs.roam import Roam, lead_in
from ..jobs.video import VideoJob
from ..jobs.video_options import VideoOptions
from ..omniroam.clips import Clip, clip_length
from ..omniroam.spec import Spec
from ..panorama.panorama import Panorama
from ..trajectory.shapes import paper_points
from ..video.walk import Walk
from .judges import OF_VIDEOS, Judges
from .places import Stretch, read_places
from .plots import CURVES, plot_curves
from .results import SCORES_VERSION, Figures, Row, as_entry, result_files, summarise, write_result
from .video import NO_TRUTH, Series, faed, likeness, listed, measure, own_figures

OF_SAMPLER = "steps", "guidance", "refine_model", "refine_width"  # options that realtime does not take


def _shape_points(name: str, spec: Spec, speed: int) -> np.ndarray:
    """Of a chain of `speed` clips. Every `speed`th of them is a point of the one fast clip that `video` would make."""
    points = paper_points(name, speed * (spec.latent_frames - 1) + 1)
    return points * speed / Clip(100 * points[::speed]).speed * 100  # enlarged, since speeds are rounded


@dataclass(frozen=True)
class Walker:
    """One row of the table."""

    method: str
    job: VideoJob
    speed: int

    @property
    def stage(self) -> Stage:
        return self.job.asked.first_stage

    def start(self, place: Walk | Path) -> Panorama:
        """A walk's picture stays as it is, like the rest of its truth."""
        return self.job.asked.load(place).panorama if isinstance(place, Path) else Panorama(place.picture(0))

    def stretch(self, walk: Walk) -> Stretch:
        return Stretch.of(walk, clip_length(self.job.rigs[self.stage].model.spec, self.speed))

    def walk(self, start: Panorama, route: str | Stretch) -> tuple[Take, np.ndarray]:
        """The video, and the share of the way at each of its frames."""
        job, rig = self.job, self.job.rigs[self.stage]
        spec, steps = rig.model.spec, rig.model.spec.latent_frames - 1
        count = self.speed * steps + 1
        points = _shape_points(route, spec, self.speed) if isinstance(route, str) else route.positions(count)
        clips = [Clip(points[:: self.speed])]
        if self.method in ("autoregressive", "realtime"):
            clips = [Clip(points[first : first + steps + 1]) for first in range(0, count - 1, steps)]
        first = lead_in(start, spec, rig.width)
        (take,) = Roam(rig, first, clips, [job.asked.seed], job.asked.settings(self.stage)).run()
        if self.method == "refine" and job.segments:
            return job.refine(take, job.segments), job.segments.source_frames() / (spec.frames - 1)
        return take, np.linspace(0, 1, len(clips) * (spec.frames - 1) + 1)


def _walkers(
    methods: Sequence[str], start: Path, speed: int, options: dict[str, Any], work: Path, progress: Progress
) -> list[Walker]:
    """Opening them checks every model."""
    options = {name: value for name, value in options.items() if value is not None}
    realtime_model, jobs = options.pop("realtime_model", None), {}
    if "refine" not in methods:
        options = {name: value for name, value in options.items() if not name.startswith("refine_")}
    if set(methods) - {"realtime"}:
        asked = VideoOptions("forward", speed=speed, **options, stage="refine" if "refine" in methods else "preview")
        jobs[False] = replace(asked, segments=speed) if "refine" in methods else asked
    if "realtime" in methods:
        own = {name: value for name, value in options.items() if name not in OF_SAMPLER} | {"model": realtime_model}
        jobs[True] = VideoOptions("forward", "realtime", **own)
    opened = {realtime: VideoJob(start, asked, work, Watch(progress)) for realtime, asked in jobs.items()}
    return [Walker(method, opened[method == "realtime"], speed) for method in methods]


@dataclass(frozen=True)
class Case:
    """A finished video and its measurements."""

    place: str
    route: str
    movie: Path
    measured: Path

    def series(self, *names: str) -> Series:
        with np.load(self.measured) as file:
            return {name: file[name] for name in names or file if name in file}

    def figures(self, judges: Judges) -> Figures:
        series = self.series()
        figures = own_figures(series, judges, self.route == "loop")
        return figures | likeness(series, judges) if "psnr" in series else figures


def _run_case(walker: Walker, place: Walk | Path, route: str, judges: Judges, out: Path) -> Case:
    """What an earlier run finished is found again, by all that went into it."""
    name = place.stem if isinstance(place, Path) else place.folder.name
    stretch = walker.stretch(place) if isinstance(place, Walk) and route == "truth" else None
    take, shares = walker.walk(walker.start(place), stretch or route)
    key = fingerprint([piece.name for piece in take.pieces])
    # The first picture and the path are in the key, and they say which walk the truth is.
    scores = fingerprint(SCORES_VERSION, key, route, judges.identities)
    case = Case(
        name, route, out / "videos" / walker.method / f"{name}-{route}-{key[:8]}.mp4", out / f"work/{scores}.npz"
    )
    if not case.movie.exists():
        with atomic(case.movie) as (draft,):
            take.write(draft)
    if not case.measured.exists():
        series = measure(take.frames(), stretch.frames(shares) if stretch else None, judges, route == "loop")
        with atomic(case.measured) as (draft,):
            np.savez(draft, **cast(Any, series))
    return case


def _row(cases: Sequence[Case], judges: Judges) -> Row:
    row, routes = Row.mean_of([case.figures(judges) for case in cases], "videos"), {case.route for case in cases}
    if "truth" in routes:
        row.figures |= faed(lambda kind: (case.series(kind) for case in cases), judges)
    else:
        row.figures |= NO_TRUTH
    return row


def _curves(cases: Sequence[Case]) -> dict[str, list[float | None]]:
    """Means over the loops, and over the true paths. With no loop, change is of every video."""
    loops, curves = [case for case in cases if case.route == "loop"] or cases, {}
    for name in CURVES:
        found = [one[name] for case in (loops if name == "change" else cases) if (one := case.series(name))]
        if found:
            curves[name] = listed(np.mean(found, 0))
    return curves


def _chosen(subject: str, names: Iterable[str], choices: Any) -> list[str]:
    known = {name: name for name in get_args(choices)}
    return [look_up(subject, name, known) for name in dict.fromkeys([names] if isinstance(names, str) else names)]


def eval_trajectories(
    folder: str | Path,
    *,
    out: str | Path,
    methods: Sequence[str] | None = None,
    trajectories: Sequence[str] | None = None,
    count: int | None = None,
    speed: int | None = None,
    autoencoder: str | Path | None = None,
    without: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, Any]:
    """Make and measure the videos in `out`; a second run goes on from the first. `options` are as for `video`."""
    settings, out = ProtocolSettings().override(count=count, speed=speed), Path(out)
    methods = _chosen("method", methods or PAPER_METHODS, Method)
    routes = _chosen("trajectory", trajectories or get_args(Route), Route)
    with reserved(*(files := result_files(out)), force=force):
        places: Sequence[Walk | Path] = read_places(Path(folder), "test", settings.count)
        walks = [place for place in places if isinstance(place, Walk)]
        if not walks and "truth" in routes:
            if trajectories:
                raise InputError(folder, "has no walks, so there is no true path", "Leave out --trajectory truth")
            routes.remove("truth")
        first = places[0] if isinstance(places[0], Path) else places[0].folder / places[0].names[0]
        walkers = _walkers(methods, first, settings.speed, options, out / "work", progress)
        for place in places:  # so that bad input is found before long work
            walkers[0].start(place)
        for walker, walk in product(walkers, walks if "truth" in routes else ()):
            walker.stretch(walk)
        needed = OF_VIDEOS if "truth" in routes else ["clip"]
        judges = Judges.gather(needed, walkers[0].job.device, without, autoencoder=autoencoder)

        cases: dict[str, list[Case]] = {method: [] for method in methods}
        for place, route, walker in track(list(product(places, routes, walkers)), "Videos", progress):
            cases[walker.method].append(_run_case(walker, place, route, judges, out))

        curves = {method: _curves(own) for method, own in cases.items()}
        reports = {walker.method: walker.job.report() for walker in walkers}
        result = summarise(
            {method: _row(own, judges) for method, own in cases.items()},
            judges,
            settings={
                **asdict(settings),
                "count": len(places),
                "trajectories": routes,
                "seed": walkers[0].job.asked.seed,
            },
            methods={
                method: {key: report[key] for key in ("settings", "models")} for method, report in reports.items()
            },
            curves=curves,
            videos=list(_entries(cases, judges, out)),
        )
        return write_result(result, files, partial(plot_curves, curves))


def _entries(cases: Mapping[str, Sequence[Case]], judges: Judges, out: Path) -> Iterator[dict[str, Any]]:
    for method, own in cases.items():
        for case in own:
            file = case.movie.relative_to(out).as_posix()
            where = {"method": method, "place": case.place, "trajectory": case.route, "file": file}
            yield where | as_entry(case.figures(judges))
