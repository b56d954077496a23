"""What `panoroam video` can be asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import get_args

from ..base.errors import InputError
from ..base.settings import (
    DEFAULT_ROAM_PRESET,
    NEGATIVE_PROMPT,
    REALTIME_PRESETS,
    REALTIME_PROMPT,
    REFINE_PRESETS,
    SAMPLER_PRESETS,
    VIDEO_SUFFIXES,
    Enlarge,
    FirstStage,
    Preset,
    RealtimeSettings,
    SamplerSettings,
    Solver,
    Stage,
    VideoSettings,
    WalkSettings,
    look_up,
)
from ..omniroam.refine import parse_seeds
from ..panorama.panorama import Panorama
from ..trajectory.shapes import SHAPES, shape_or_file
from ..trajectory.trajectory import Trajectory
from ..video.video import Video, read_video
from .picture_options import PictureOptions

OF_STAGES = {  # options, and the stages that use them
    ("final_speed", "segments", "redo", "refine_from", "refine_width", "refine_model", "enlarge", "pool"): {"refine"},
    ("solver", "shift", "guidance", "guide_every"): {"preview", "refine"},
    ("realtime_steps", "history"): {"realtime"},
}


@dataclass(frozen=True)
class VideoOptions(PictureOptions):
    """Those left as None come from the preset, the model or the path."""

    path: str | Path | Trajectory | None = None
    stage: Stage = "preview"
    preset: Preset = DEFAULT_ROAM_PRESET
    prompt: str | None = None
    negative_prompt: str = NEGATIVE_PROMPT
    seed: int = WalkSettings.seed
    seeds: int = WalkSettings.seeds
    speed: float | None = None
    length: float | None = None
    width: int | None = None

    refine_from: FirstStage | None = None
    final_speed: float | None = None
    segments: int | None = None
    redo: str | Mapping[int, int] | None = None
    refine_width: int | None = None

    steps: int | None = None
    solver: Solver | None = None
    shift: float | None = None
    guidance: float | None = None
    guide_every: int | None = None
    pool: bool | None = None
    wrap: bool | None = None
    enlarge: Enlarge | None = None
    realtime_steps: int | None = None
    history: int | None = None

    model: str | Path | None = None
    refine_model: str | Path | None = None
    vae: str | Path | None = None
    text_encoder: str | Path | None = None
    tokenizer: str | Path | None = None
    compile: bool | None = None
    device: str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        WalkSettings().override(speed=self.speed, seed=self.seed, seeds=self.seeds)
        VideoSettings().override(length=self.length)
        look_up("refine from", self.first_stage, dict.fromkeys(get_args(FirstStage)))
        self.settings(self.first_stage)
        self.settings(self.stage)
        if self.stage == "refine" and self.seeds > 1:
            raise InputError("seeds", "refine takes one", "Preview several, then refine the best with --seed")
        for names, stages in OF_STAGES.items():
            for name in names:
                if getattr(self, name) is not None and not stages & {self.first_stage, self.stage}:
                    cure = f"Leave it out, or use --stage {min(stages)}"
                    raise InputError(name.replace("_", " "), f"is not an option of {self.stage}", cure)
        if self.speed is not None and self.first_stage == "realtime":
            raise InputError("speed", "realtime has only one", "Leave it out")
        if self.length is not None and self.path not in SHAPES:
            raise InputError("length", "only a named shape takes one", "Leave it out, or change the path's points")

    def start(self, source: Path) -> Panorama | Video:
        if source.suffix.lower() not in VIDEO_SUFFIXES:
            return self.load(source).panorama
        self.require_unused()
        return read_video(source)

    @property
    def first_stage(self) -> Stage:
        return (self.refine_from or "preview") if self.stage == "refine" else self.stage

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)

    @property
    def segment_seeds(self) -> Mapping[int, int] | None:
        return parse_seeds(self.redo) if isinstance(self.redo, str) else self.redo

    def route(self) -> str | Trajectory | None:
        """A shape without a length stays a name, and becomes one clip of the paper's own points."""
        if self.path is None or isinstance(self.path, Trajectory):
            return self.path
        if self.path in SHAPES and self.length is None:
            return str(self.path)
        return shape_or_file(self.path, self.length or VideoSettings.length)

    def prompts(self, stage: Stage) -> list[str]:
        if stage == "realtime":
            return [REALTIME_PROMPT if self.prompt is None else self.prompt]
        return [self.prompt or "", self.negative_prompt]

    def settings(self, stage: Stage) -> SamplerSettings | RealtimeSettings:
        if stage != "realtime":
            return self.sampler(stage)
        own_steps = self.steps if self.stage == "realtime" and self.realtime_steps is None else self.realtime_steps
        return REALTIME_PRESETS[self.preset].override(steps=own_steps, history=self.history, wrap=self.wrap)

    def sampler(self, stage: Stage = "refine") -> SamplerSettings:
        changes = {setting.name: getattr(self, setting.name) for setting in fields(SamplerSettings)}
        if stage != "refine":  # these would only keep a preview from being found again
            changes |= {"pool": None, "enlarge": None}
        return (REFINE_PRESETS if stage == "refine" else SAMPLER_PRESETS)[self.preset].override(**changes)
