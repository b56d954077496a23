"""What `pano`, `plan` and `scene` can be asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..base.errors import InputError
from ..base.settings import (
    DEFAULT_PRESET,
    PRESETS,
    DepthKind,
    Fill,
    Objects,
    PanoSettings,
    PhotoSettings,
    Planner,
    Preset,
    SceneSettings,
)
from ..trajectory.trajectory import Trajectory
from .picture_options import PictureOptions

Name = str | Path | None
MODEL_OPTIONS = "vlm", "segmenter", "labeller", "inpainter", "adapter", "upscaler", "generator", "lora"


@dataclass(frozen=True)
class SceneOptions(PictureOptions):
    """Those left as None come from the preset."""

    preset: Preset = DEFAULT_PRESET
    seed: int | None = None
    device: str = "auto"

    prompt: str | None = None
    photo: Name = None
    fov: float | None = None
    pitch: float | None = None
    pano_width: int | None = None
    pano_steps: int | None = None
    guidance: float | None = None

    depth: Name = None
    depth_kind: DepthKind | None = None
    camera_height: float | None = None

    graph: Name = None
    objects: Objects | None = None
    salient: int | None = None

    path: Name | Trajectory = None
    planner: Planner | None = None
    visit: Sequence[str] | None = None
    lookouts: int | None = None
    reach: float | None = None
    clearance: float | None = None

    fill: Fill | None = None
    stops: int | None = None
    fill_steps: int | None = None
    upscale: bool | None = None
    steps: int | None = None
    max_splats: int | None = None

    depth_model: Name = None
    vlm: Name = None
    segmenter: Name = None
    labeller: Name = None
    inpainter: Name = None
    adapter: Name = None
    upscaler: Name = None
    generator: Name = None
    lora: Name = None

    flatten: Name = None

    def settings(self) -> SceneSettings:
        """The preset's other models run only with the motion fill; but naming a model turns its stage on."""
        base = PRESETS[self.preset]
        fill = self.fill or ("motion" if self.inpainter or self.adapter else base.explore.fill)
        plain = fill == "classical"
        objects = "local" if self.vlm or self.segmenter or self.labeller else "geometry" if plain else None
        planner = self.planner or (
            "coverage" if self.visit else "ring" if self.reach and base.ring.planner == "coverage" else None
        )
        settings = SceneSettings(
            base.depth.override(kind=self.depth_kind, camera_height=self.camera_height),
            base.graph.override(objects=self.objects or objects, salient=self.salient),
            base.ring.override(planner=planner, lookouts=self.lookouts, reach=self.reach, clearance=self.clearance),
            base.explore.override(fill=fill, stops=self.stops),
            base.paint.override(steps=self.fill_steps, seed=self.seed),
            base.fit.override(steps=self.steps, max_splats=self.max_splats, seed=self.seed),
            (bool(self.upscaler) or (base.upscale and not plain)) if self.upscale is None else self.upscale,
            self.picture_settings(),
        )
        if self.visit and (self.path is not None or settings.ring.planner != "coverage"):
            raise InputError(
                "visit", "only the coverage planner goes to named objects", "Leave out --path and --planner"
            )
        return settings

    def pano_settings(self) -> PanoSettings:
        settings = PanoSettings().override(
            width=self.pano_width, steps=self.pano_steps, guidance=self.guidance, seed=self.seed
        )
        if settings.width % 64:
            raise InputError("width", f"a model cannot make a panorama {settings.width} wide", "Give a multiple of 64")
        return settings

    def photo_settings(self) -> PhotoSettings:
        if self.fov is None:
            raise InputError(
                self.photo or "", "its field of view is needed", "Add --fov, in degrees from left to right"
            )
        return PhotoSettings(self.fov).override(pitch=self.pitch)

    def visits(self) -> list[str]:
        return [self.visit] if isinstance(self.visit, str) else list(self.visit or ())

    def models(self) -> dict[str, str | Path]:
        given = {"depth": self.depth_model} | {name: getattr(self, name) for name in MODEL_OPTIONS}
        return {name: source for name, source in given.items() if source}
