"""RoamScene3D's tables: scenes from many prompts (Table I), and the same with one part taken away (Table II)."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ..base.device import choose_device
from ..base.errors import InputError, require_range
from ..base.files import atomic, digest, reserved
from ..base.judging import ABLATED_FILL, ABLATED_PRESET, CircleSettings
from ..base.notes import logger
from ..base.progress import Progress, silent, track
from ..base.store import fingerprint, fingerprint_files
from ..base.text import read_text
from ..jobs.scene import scene
from ..jobs.scene_options import SceneOptions
from ..rooms.mesh import Mesh
from ..splat.formats import read_splats
from ..splat.survey import Surveyor
from ..surface.surface import ORIGIN
from .judges import OF_SCENES, Judges
from .places import panoramas_in
from .plots import plot_samples
from .prompts import PROMPTS
from .results import SCORES_VERSION, Figures, Row, as_entry, result_files, summarise, write_result
from .scene import Truth, circle, circle_radius, measure_scene

MAX_SCENES = 10_000
ABLATIONS: dict[str, dict[str, Any]] = {
    "(1) fixed path": {"planner": "ring"},
    "(2) no motion": {"adapter": None},
    "(3) no upscaling": {"upscale": False},
    "(4) no graph": {"objects": "geometry"},
    "(5) no fit": {"steps": 0},
}


@dataclass(frozen=True)
class Subject:
    """What one scene is of."""

    name: str
    prompt: str
    panorama: Path | None = None
    depth: Path | None = None
    mesh: Path | None = None


def _slug(text: str) -> str:
    return "-".join(re.findall("[a-z0-9]+", text.lower()))[:40].rstrip("-")


def read_subjects(source: str | Path | None) -> list[Subject]:
    """Our prompts; a file of them, one a line; or a folder of panoramas, each with any .txt, .npy and .glb."""
    if source is not None and Path(source).is_dir():
        subjects = []
        for file in panoramas_in(Path(source)):
            text, depth, mesh = (_if_there(file.with_suffix(suffix)) for suffix in (".txt", ".npy", ".glb"))
            subjects.append(Subject(file.name, read_text(text, "a prompt").strip() if text else "", file, depth, mesh))
    else:
        lines = PROMPTS if source is None else read_text(Path(source), "prompts").splitlines()
        subjects = [Subject(line, line) for line in dict.fromkeys(map(str.strip, lines)) if line]
    if not subjects:
        raise InputError(source or "", "has no prompts or panoramas", "Give a file of prompts, or a folder of pictures")
    return subjects


def _if_there(path: Path) -> Path | None:
    return path if path.is_file() else None


def _identity(subject: Subject, asked: SceneOptions) -> str:
    """Of what decides the scene. A model that is trained again under its old name is another one."""
    models = asked.models().items()
    named = {name: fingerprint_files(Path(file)) if Path(file).exists() else file for name, file in models}
    files = subject.panorama, asked.depth, asked.remove, asked.flatten
    inputs = [digest(Path(file)) if file and Path(file).is_file() else file for file in files]
    return fingerprint(asked.settings(), asked.pano_settings(), asked.prompt, named, inputs)


def _of_building(report: dict[str, Any]) -> Figures:
    holes = report["region"]["reachable_hole_rate"]
    return {
        "surface_holes": "there is no room to move" if holes is None else 100 * holes,
        "minutes": sum(stage["seconds"] for stage in report["stages"].values()) / 60,
    }


@dataclass
class Study:
    """Builds and measures scenes in `out`, except those that an earlier run finished."""

    out: Path
    circle: CircleSettings
    judges: Judges
    progress: Progress

    def build(self, subject: Subject, asked: SceneOptions) -> Path:
        asked = replace(asked, prompt=subject.prompt or None, depth=subject.depth or asked.depth)
        folder = self.out / "scenes" / f"{_slug(subject.name)}-{_identity(subject, asked)[:12]}"
        if not (folder / "report.json").exists():
            scene(subject.panorama, out=folder, force=True, progress=self.progress, **vars(asked))
        return folder

    def measure(self, subject: Subject, folder: Path, radius: float | None) -> dict[str, Any]:
        key = fingerprint(
            SCORES_VERSION,
            self.circle,
            radius,
            self.judges.identities,
            self.judges.missing,
            subject.mesh and digest(subject.mesh),
        )
        record = folder / f"figures-{key[:12]}.json"
        if not record.exists():
            splats = read_splats(folder / "scene.ply")
            truth = Truth(Mesh(subject.mesh), ORIGIN) if subject.mesh else None
            if radius is None:
                radius = circle_radius(truth or Surveyor(splats, self.judges.device), self.circle.reach, folder)
            cameras = circle(radius, self.circle)
            row, _, sheet = measure_scene(splats, cameras, subject.prompt, truth, self.judges, self.progress)
            row.figures |= _of_building(json.loads((folder / "report.json").read_bytes()))
            with atomic(folder / "views.jpg", record) as (picture, draft):
                sheet.save(picture, quality=90)
                draft.write_text(json.dumps({"radius": radius, **asdict(row)}), "utf-8")
        return json.loads(record.read_bytes()) | {"folder": folder.relative_to(self.out).as_posix()}

    def run(
        self, subjects: Sequence[Subject], variants: Mapping[str, SceneOptions]
    ) -> tuple[dict[Subject, dict[str, Any]], dict[Subject, InputError]]:
        """By subject and variant, all from the first variant's cameras; and the subjects that could not be built."""
        done: dict[Subject, dict[str, Any]] = {subject: {} for subject in subjects}
        failed: dict[Subject, InputError] = {}
        for subject, name in track(list(product(subjects, variants)), "Scenes", self.progress):
            if subject in failed:
                continue
            try:
                radius = next((found["radius"] for found in done[subject].values()), None)
                done[subject][name] = self.measure(subject, self.build(subject, variants[name]), radius)
            except InputError as error:
                # A missing model fails every scene alike, and one bad panorama must not end a run of days.
                alike = [str(other) for other in failed.values()] == [str(error)] and subject == subjects[1]
                if alike or len(failed) + 1 == len(subjects):
                    raise
                failed[subject] = error
                logger.warning(f"{subject.name} is left out. {error}")
        return {subject: found for subject, found in done.items() if subject not in failed}, failed


def _tabulate(
    source: str | Path | None,
    variants: Mapping[str, SceneOptions],
    notes: list[str],
    *,
    out: str | Path,
    count: int | None = None,
    views: int | None = None,
    size: int | None = None,
    view_seed: int | None = None,
    brisque: str | Path | None = None,
    niqe: str | Path | None = None,
    without: Sequence[str] | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    settings, first = CircleSettings().override(views=views, size=size, view_seed=view_seed), next(iter(variants))
    require_range("count", 1 if count is None else count, 1, MAX_SCENES)
    with reserved(*(files := result_files(out)), force=force):
        subjects = read_subjects(source)[:count]
        judges = Judges.gather(OF_SCENES, choose_device(variants[first].device), without, brisque=brisque, niqe=niqe)
        done, failed = Study(Path(out), settings, judges, progress).run(subjects, variants)
        samples: dict[str, list[Figures]] = {name: [own[name]["figures"] for own in done.values()] for name in variants}
        notes = [*notes, *(f"Left out of every column: {subject.name}. {error}" for subject, error in failed.items())]
        if partly := sum(bool(found["left_out"]) for own in done.values() for found in own.values()):
            notes.append(f"In {partly} scene(s), some views have no value for a metric: see `left_out` under `scenes`.")
        result = summarise(
            {name: Row.mean_of(own, "scenes") for name, own in samples.items()},
            judges,
            notes=notes,
            settings={**asdict(settings), "count": len(done), "scenes": asdict(variants[first].settings())},
            scenes=[_entry(subject, name, found) for subject, own in done.items() for name, found in own.items()],
        )
        return write_result(result, files, partial(plot_samples, samples))


def _entry(subject: Subject, variant: str, found: dict[str, Any]) -> dict[str, Any]:
    own = {key: found[key] for key in ("folder", "radius", "left_out")}
    return {"subject": subject.name, "row": variant, **own, **as_entry(found["figures"])}


def _split(options: dict[str, Any], **defaults: Any) -> tuple[SceneOptions, dict[str, Any]]:
    """Those for `scene`, and the rest."""
    given = {name: value for name, value in options.items() if value is not None}
    own = {name: given.pop(name) for name in SceneOptions.__dataclass_fields__ if name in given}
    for name in own.keys() & {"prompt", "photo", "path", "graph", "visit"}:
        raise InputError(name, "belongs to one scene, and this builds many", "Leave it out")
    return SceneOptions(**defaults | own), given


def eval_prompts(source: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """Build and measure a scene for each of 60 prompts in the folder `out`; a second run goes on from the first.

    `source` is another file of prompts, or a folder of panoramas. `options` are those of `scene` and `eval_scene`.
    """
    asked, rest = _split(options)
    return _tabulate(source, {asked.preset: asked}, [], **rest)


def eval_ablations(source: str | Path | None = None, **options: Any) -> dict[str, Any]:
    """As `eval_prompts`, for the whole method and for each of Table II's five that differs from it."""
    full, rest = _split(options, preset=ABLATED_PRESET, fill=ABLATED_FILL)
    variants, notes = {"full": full}, []
    for name, change in ABLATIONS.items():
        variant = replace(full, **change)
        if (variant.settings(), variant.adapter) == (full.settings(), full.adapter):
            notes.append(f"Not run: {name}, since with these options the full method already lacks that part.")
            logger.warning(notes[-1])
        else:
            variants[name] = variant
    return _tabulate(source, variants, notes, **rest)
