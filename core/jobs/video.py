"""From a panorama or a video, and a path, to a 360 video made by OmniRoam."""

import json
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..base import models
from ..base.device import choose_device, compiler_fault, half_precision
from ..base.errors import InputError
from ..base.files import atomic, check_spared, reserved
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import Stage
from ..base.store import process_rank
from ..omniroam import text
from ..omniroam.checkpoint import read_checkpoint, require_stage
from ..omniroam.clips import Clip, frame_positions
from ..omniroam.codec import Codec
from ..omniroam.model import Model, load_model
from ..trajectory.trajectory import Trajectory
from ..video.video import Video
from .originals import recall, remember
from .refine import Segments, refine_video, segment_work
from .report import Stages, hardware, versions
from .rig import Rig, Take, Watch, choose_width, ignore
from .roam import Roam, lead_in, plan_clips
from .video_options import VideoOptions

REPORT_VERSION = 1


def video(
    source: str | Path,
    *,
    out: str | Path,
    force: bool = False,
    progress: Progress = silent,
    on_frames: Callable[[np.ndarray], None] = ignore,
    **options: Any,
) -> dict[str, Any]:
    """Write a video, its path and its report into the folder `out`, and return the report.

    `options` are those of `VideoOptions`. Finished clips and segments are kept in `out`/work, and are not made twice.
    """
    asked, leader = VideoOptions(**options), process_rank()[0] == 0
    movies, path_file, report_file = _output_files(Path(out), asked)
    check_spared([source], movies)
    with reserved(*movies, report_file, path_file, force=force) if leader else nullcontext():
        job = VideoJob(Path(source), asked, Path(out, "work"), Watch(progress, on_frames))
        takes, report, walked = job.run(), job.report(), job.walked()
        if not leader:  # the other processes only help with the pieces
            return report
        # An earlier path belongs to the video that is replaced.
        with atomic(*movies, report_file, *[path_file] * bool(walked), obsolete=[path_file] * (not walked)) as drafts:
            for take, seed, movie, draft in zip(takes, asked.all_seeds, movies, drafts, strict=False):
                with job.stages("save"):
                    seam = take.write(draft)
                remember(draft, take, walked)
                report["videos"].append(
                    {"file": movie.name, "seed": seed, "frames": seam.frames, "seam": seam.summary()}
                )
            drafts[len(movies)].write_text(json.dumps(report, indent=2) + "\n", "utf-8")
            if walked:
                drafts[-1].write_text(walked.to_json(), "utf-8")
    return report


def _output_files(out: Path, asked: VideoOptions) -> tuple[list[Path], Path, Path]:
    """Named after the stage, so that one folder holds all stages, and a scene too."""
    stem, seeds = str(asked.stage), asked.all_seeds
    names = [stem]
    if len(seeds) > 1:
        names, stem = [f"{stem}-seed{seed}" for seed in seeds], f"{stem}-seeds{seeds[0]}-{seeds[-1]}"
    return [out / f"{name}.mp4" for name in names], out / f"{stem}.path.json", out / f"{stem}.report.json"


class VideoJob:
    """Making one checks every input; `run` does the long work."""

    def __init__(self, source: Path, asked: VideoOptions, work: Path, watch: Watch) -> None:
        self.asked, self.device = asked, choose_device(asked.device)
        self.start = asked.start(source)
        self.original = recall(source) if isinstance(self.start, Video) else None
        self.stages, self.files = Stages(self.device), dict[str, str]()
        self.clips, self.notes, self.segments = list[Clip](), list[str](), None
        speed: float | None
        opened: dict[Stage, tuple[Model, int]] = {}
        if (route := asked.route()) is not None:
            model, _ = opened[asked.first_stage] = self._open(asked.first_stage, asked.model, asked.width)
            self.clips, self.notes = plan_clips(route, model.spec, asked.speed)
            count, speed = len(self.clips) * (model.spec.frames - 1) + 1, max(clip.speed for clip in self.clips)
        elif asked.stage == "refine" and isinstance(self.start, Video):
            count, speed = self.start.count, asked.speed or self.start.speed
        else:
            raise InputError("path", "none was given", "Add --path with a path.json or a shape such as forward")
        if asked.stage == "refine":
            model, _ = opened["refine"] = self._open("refine", asked.refine_model, asked.refine_width)
            choices = asked.final_speed, asked.segments, asked.segment_seeds, asked.preset != "paper"
            self.segments = Segments.plan(source, count, speed, model.spec.frames, *choices)
        codec = Codec.read(self._locate("vae", asked.vae), self.device, half_precision(self.device))
        with self.stages("prompt"):
            contexts = self._embed([prompt for stage in opened for prompt in asked.prompts(stage)], watch.progress)
        self.rigs = {
            stage: Rig(model, codec, [contexts[prompt] for prompt in asked.prompts(stage)], width, work, watch)
            for stage, (model, width) in opened.items()
        }

    def run(self) -> list[Take]:
        """One for each seed."""
        takes = self.roam() if self.clips else []
        return takes if self.segments is None else [self.refine(takes[0] if takes else self.footage, self.segments)]

    @property
    def footage(self) -> Any:
        """The video that was given: its lossless pieces, if they are still there."""
        return self.original.take if self.original else self.start

    def roam(self) -> list[Take]:
        asked, stage = self.asked, self.asked.first_stage
        rig = self.rigs[stage]
        start = lead_in(self.start, rig.model.spec, rig.width)
        roam = Roam(rig, start, self.clips, asked.all_seeds, asked.settings(stage))
        if roam.announce() and self.segments:
            if any(rig.work.glob(f"{stage}-*.mp4")):
                logger.warning(
                    f"These settings make a new {stage}. To refine one that you have, give its file and no path."
                )
            later, count = self.rigs["refine"], len(self.segments)
            later.announce(count, count, "segment", segment_work(later, self.segments, asked.sampler()), when="then ")
        with self.stages(stage):
            return roam.run()

    def refine(self, source: Any, segments: Segments) -> Take:
        with self.stages("refine"):
            return refine_video(source.frames(), segments, self.rigs["refine"], self.asked.seed, self.asked.sampler())

    def walked(self) -> Trajectory | None:
        """Where each frame was asked to be, if that is known."""
        points = frame_positions(self.clips) if self.clips else self.original.points if self.original else None
        if points is None:
            return None
        if self.segments:
            shown = self.segments.source_frames()
            points = np.stack([np.interp(shown, np.arange(len(points)), axis) for axis in points.T], -1)
        return Trajectory(points.round(6), timing="frames")

    def report(self) -> dict[str, Any]:
        settings = {
            stage: {**asdict(self.asked.settings(stage)), "width": rig.width, "prompts": self.asked.prompts(stage)}
            for stage, rig in self.rigs.items()
        }
        if self.segments:
            settings["refine"] |= {"segments": len(self.segments), "redo": dict(self.segments.seeds)}
        return {
            "version": REPORT_VERSION,
            "videos": [],
            "speeds": [clip.speed for clip in self.clips],
            "notes": self.notes,
            "settings": {"preset": self.asked.preset, **settings},
            "models": self.files,
            "versions": versions(),
            "backend": {"device": hardware(self.device), "compiled": any(map(self._compiles, self.rigs))},
            "stages": self.stages.costs,
        }

    def _locate(self, name: str, chosen: str | Path | None) -> Path:
        path = models.locate(name, chosen)
        self.files[name] = path.name
        return path

    def _open(self, stage: Stage, chosen: str | Path | None, width: int | None) -> tuple[Model, int]:
        checkpoint = read_checkpoint(self._locate(stage, chosen))
        require_stage(checkpoint.spec, stage, checkpoint.path)
        model = load_model(checkpoint, self.device, half_precision(self.device), self._compiles(stage))
        return model, choose_width(model.spec, width)

    def _compiles(self, stage: Stage) -> bool:
        if self.asked.compile is None:  # realtime is over before compiling would pay
            return self.device.type == "cuda" and stage != "realtime" and not compiler_fault(self.device)
        if self.asked.compile and (fault := compiler_fault(self.device)):
            raise InputError("compile", f"torch.compile does not work here ({fault})", "Leave the option out")
        return self.asked.compile

    def _embed(self, prompts: list[str], progress: Progress) -> dict[str, Tensor]:
        chosen = self.asked.text_encoder, self.asked.tokenizer
        found = text.embed_with_files(prompts, models.cache_folder() / "prompts", self.device, *chosen, progress)
        return dict(zip(prompts, found, strict=True))
