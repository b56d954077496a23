"""Every default, written once. Flags and node widgets read them here, so this file imports nothing heavy."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, get_args, get_origin

from .errors import InputError, require_range

Preset = Literal["draft", "standard", "paper"]
DepthKind = Literal["auto", "metres", "millimetres", "inverse"]
Projection = Literal["auto", "equirectangular", "sweep", "top-bottom", "cube-cross"]
Levelling = Literal["tags", "verticals", "none"]
Fill = Literal["classical", "motion"]
Objects = Literal["geometry", "local", "server"]
Planner = Literal["coverage", "s_curve", "ring"]
Shape = Literal["forward", "backward", "left", "right", "s_curve", "loop", "zigzag_forward"]
Stage = Literal["realtime", "preview", "refine"]
FirstStage = Literal["realtime", "preview"]
Solver = Literal["euler", "adams-bashforth"]
Enlarge = Literal["bilinear", "bicubic"]
Settings = TypeVar("Settings", bound="Limited")

DEFAULT_PRESET: Preset = "draft"
SURFACE_WIDTH = 2048  # larger panoramas are reduced to this
DETAIL_WIDTH = 2 * SURFACE_WIDTH  # and with upscaling, their colours to this
GROUND = "ground"  # stands for a depth file
VIDEO_SUFFIXES = ".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"  # that can be read
DEMO_FOLDER = "panoroam-demo"
OUTPAINT_PROMPT = (  # what the outpainting LoRA was trained with
    "Fill the green spaces according to the image. Outpaint as a seamless 360 equirectangular panorama (2:1). "
    "Keep the horizon level. Match left and right edges."
)


def look_up(subject: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise InputError(subject, f"{name!r} is unknown", f"Choose one of {', '.join(choices)}")
    return choices[name]


def limited(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Limited:
    """Settings that refuse values outside their stated ranges."""

    def __post_init__(self) -> None:
        for name, spec in self.__dataclass_fields__.items():
            if "range" in spec.metadata:
                require_range(name.replace("_", " "), getattr(self, name), *spec.metadata["range"])
            elif get_origin(spec.type) is Literal:
                look_up(name.replace("_", " "), getattr(self, name), dict.fromkeys(get_args(spec.type)))

    @classmethod
    def limits(cls, name: str) -> tuple[float, float]:
        return cls.__dataclass_fields__[name].metadata["range"]

    def override(self: Settings, **changes: Any) -> Settings:
        """A copy with the changes that are not None."""
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


@dataclass(frozen=True)
class DepthSettings(Limited):
    kind: DepthKind = "auto"
    camera_height: float = limited(1.4, 0.05, 100.0)  # metres above the floor


@dataclass(frozen=True)
class PictureSettings(Limited):
    """How a panorama's file is read."""

    projection: Projection = "auto"
    level: Levelling = "tags"
    heading: float = limited(0.0, -360.0, 360.0)  # degrees right of the picture's centre that become ahead
    tripod: float = limited(0.0, 0.0, 60.0)  # degrees round the nadir that are painted over
    exposure: float = limited(0.0, -10.0, 10.0)  # stops, of a file that holds linear light


@dataclass(frozen=True)
class PanoSettings(Limited):
    # With its margin, just under the megapixel at which FLUX.2's pipeline shrinks the picture that it starts from.
    width: int = limited(1344, 128, 4096)
    steps: int = limited(20, 1, 200)
    guidance: float = limited(5.0, 1.0, 20.0)
    seed: int = limited(0, 0, 2**32 - 1)


@dataclass(frozen=True)
class PhotoSettings(Limited):
    fov: float = limited(70.0, 10.0, 150.0)  # degrees from left to right
    pitch: float = limited(0.0, -90.0, 90.0)  # degrees above the horizon


@dataclass(frozen=True)
class GraphSettings(Limited):
    objects: Objects = "geometry"
    salient: int = limited(4, 1, 24)  # the paper's k


@dataclass(frozen=True)
class RingSettings(Limited):
    reach: float = limited(0.4, 0.05, 0.9)  # the paper's gamma: the share of the free distance that is walked
    clearance: float = limited(0.3, 0.05, 2.0)  # metres
    planner: Planner = "coverage"
    lookouts: int = limited(8, 1, 64)  # that the coverage planner chooses


@dataclass(frozen=True)
class ExploreSettings(Limited):
    fill: Fill = "classical"
    stops: int = limited(12, 1, 200)
    width: int = 1024  # of the panorama cast at each stop
    lift: float = 0.25  # metres above and below each stop
    min_new: float = 2e-4  # a view with a smaller share of holes is skipped


@dataclass(frozen=True)
class PaintSettings(Limited):
    """Of the learned fill."""

    steps: int = limited(12, 1, 200)
    guidance: float = limited(7.5, 1.0, 20.0)
    seed: int = limited(0, 0, 2**32 - 1)
    fast_solver: bool = True  # DPM-Solver++ in place of the model's own
    min_share: float = 0.01  # of a face; smaller holes keep the classical fill


@dataclass(frozen=True)
class FitSettings(Limited):
    steps: int = limited(300, 0, 100_000)
    max_splats: int = limited(1_000_000, 50_000, 20_000_000)
    seed: int = limited(0, 0, 2**32 - 1)
    merge: bool = True  # large splats where colour and shape are plain; else one per pixel
    cubes: int = 24  # of six views each, cast along the path
    densify_every: int = 100
    # Adam's first step sizes. Positions are relative to their distance from the origin; colours are in 0..1.
    position_rate: float = 6e-4
    colour_rate: float = 1e-2
    opacity_rate: float = 0.25
    scale_rate: float = 0.08
    rotation_rate: float = 0.02
    position_decay: float = 0.1  # last step size over first
    other_decay: float = 0.1


@dataclass(frozen=True)
class VideoSettings(Limited):
    width: int = limited(2048, 64, 8192)
    frames: int = limited(120, 1, 100_000)
    fps: int = limited(30, 1, 120)
    length: float = limited(2.0, 0.01, 1000.0)  # metres, of a named shape


@dataclass(frozen=True)
class RoomSettings(Limited):
    seed: int = limited(0, 0, 2**32 - 1)
    width: int = limited(SURFACE_WIDTH, 128, 4096)


@dataclass(frozen=True)
class SceneSettings:
    depth: DepthSettings = DepthSettings()
    graph: GraphSettings = GraphSettings()
    ring: RingSettings = RingSettings()
    explore: ExploreSettings = ExploreSettings()
    paint: PaintSettings = PaintSettings()
    fit: FitSettings = FitSettings()
    upscale: bool = False
    picture: PictureSettings = PictureSettings()


PRESETS: dict[str, SceneSettings] = {
    "draft": SceneSettings(),
    "standard": SceneSettings(
        graph=GraphSettings("local"),
        explore=ExploreSettings("motion"),
        fit=FitSettings(steps=600, max_splats=2_000_000),
        upscale=True,
    ),
    "paper": SceneSettings(
        graph=GraphSettings("local"),  # like upscaling, only with the motion fill
        ring=RingSettings(planner="s_curve"),
        explore=ExploreSettings(stops=24, width=2048),
        paint=PaintSettings(steps=30, fast_solver=False, min_share=0),
        upscale=True,
        fit=FitSettings(
            steps=5000,
            max_splats=4_000_000,
            merge=False,
            cubes=48,
            position_rate=1.6e-4,
            colour_rate=7e-4,  # the paper's 2.5e-3 is per unit of the first spherical harmonic
            opacity_rate=0.05,
            scale_rate=5e-3,
            rotation_rate=1e-3,
            position_decay=0.01,
            other_decay=1.0,
        ),
    ),
}


@dataclass(frozen=True)
class LiftSettings:
    depth: DepthSettings = DepthSettings()
    explore: ExploreSettings = ExploreSettings(stops=6, lift=0.3)
    fit: FitSettings = FitSettings()
    stretch: bool = True  # its steps are for a walk through one room, and a longer one gets more
    frames: int | None = None  # evenly spaced ones that are used; else all that are far enough apart
    crops: bool = False  # fit five level crops of each, 120 degrees wide, in place of a turned cube

    def changed(
        self,
        kind: DepthKind | None = None,
        camera_height: float | None = None,
        steps: int | None = None,
        max_splats: int | None = None,
        seed: int | None = None,
    ) -> "LiftSettings":
        depth = self.depth.override(kind=kind, camera_height=camera_height)
        fit = self.fit.override(steps=steps, max_splats=max_splats, seed=seed)
        return replace(self, depth=depth, fit=fit, stretch=self.stretch and steps is None)


LIFT_PRESETS: dict[str, LiftSettings] = {
    "draft": LiftSettings(),
    "standard": LiftSettings(fit=FitSettings(steps=900, max_splats=2_000_000)),
    "paper": LiftSettings(fit=PRESETS["paper"].fit, frames=100, crops=True, stretch=False),
}


DEFAULT_ROAM_PRESET: Preset = "standard"
DEFAULT_SPEED, MAX_SPEED = 2.0, 8.0  # 1 is 0.02 m a frame
MAX_SEGMENTS = 16
MAX_SEED = 2**63 - 1
ROAM_FPS = 30
REALTIME_PROMPT = "panoramic video"  # preview and refine take an empty one
NEGATIVE_PROMPT = (  # Wan 2.1's own
    "色调艳丽，过曝，静态，细节模糊不清，字幕，风格，作品，画作，画面，静止，整体发灰，最差质量，低质量，"
    "JPEG压缩残留，丑陋的，残缺的，多余的手指，画得不好的手部，画得不好的脸部，畸形的，毁容的，形态畸形的肢体，"
    "手指融合，静止不动的画面，杂乱的背景，三条腿，背景人很多，倒着走"
)


@dataclass(frozen=True)
class WalkSettings(Limited):
    speed: float = limited(DEFAULT_SPEED, 1 / MAX_SPEED, MAX_SPEED)
    final_speed: float = limited(1.0, 1 / MAX_SPEED, MAX_SPEED)  # after refine
    segments: int = limited(8, 1, MAX_SEGMENTS)  # for each clip, where they are set by hand
    width: int = limited(960, 64, 2880)
    seed: int = limited(0, 0, MAX_SEED)
    seeds: int = limited(1, 1, 64)  # how many videos, from `seed` upwards


@dataclass(frozen=True)
class SamplerSettings(Limited):
    """Of preview and refine."""

    steps: int = limited(20, 1, 1000)
    solver: Solver = "adams-bashforth"
    shift: float = limited(3.0, 1.0, 20.0)
    guidance: float = limited(5.0, 1.0, 20.0)
    guide_every: int = limited(1, 1, 1000)  # steps between passes with the negative prompt
    pool: bool = False  # in refine: compute few of the empty source frames, and take the context untiled
    wrap: bool = True  # decode across the seam
    enlarge: Enlarge = "bilinear"  # of refine's source: as the released command does, or bicubic as in training


@dataclass(frozen=True)
class RealtimeSettings(Limited):
    steps: int = limited(4, 1, 4)
    history: int = limited(1000, 1, 1000)  # the most earlier latent frames in view; the model has its own limit
    wrap: bool = True


@dataclass(frozen=True)
class WalkDataSettings(Limited):
    rooms: int = limited(0, 0, 10**6)  # generated ones
    first_room: int = limited(0, 0, 2**31)
    walks: int = limited(1, 1, 10**4)  # in each place
    seed: int = limited(0, 0, 2**31)  # of the first walk
    frames: int = limited(800, 2, 10**5)
    width: int = limited(2880, 64, 8192)


@dataclass(frozen=True)
class PairSettings(Limited):
    points: int = limited(50, 2, 10**5)
    neighbours: int = limited(6, 1, 100)
    width: int = limited(SURFACE_WIDTH, 64, SURFACE_WIDTH)


SAMPLER_PRESETS: dict[str, SamplerSettings] = {
    "draft": SamplerSettings(steps=8, guide_every=2),
    "standard": SamplerSettings(),
    "paper": SamplerSettings(steps=50, solver="euler", shift=5.0, wrap=False),
}
REFINE_PRESETS = SAMPLER_PRESETS | {"draft": SamplerSettings(steps=12, guide_every=2, pool=True)}
REALTIME_PRESETS: dict[str, RealtimeSettings] = {
    "draft": RealtimeSettings(steps=2, history=9),
    "standard": RealtimeSettings(),
    "paper": RealtimeSettings(wrap=False),
}
