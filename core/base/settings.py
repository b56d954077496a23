"""Every default, written once. Flags and node widgets read them here, so this file imports nothing heavy."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

from .errors import InputError, require_range

Preset = Literal["draft", "paper"]
DepthKind = Literal["auto", "metres", "millimetres", "inverse"]
Fill = Literal["classical"]
Shape = Literal["forward", "backward", "left", "right", "s_curve", "loop"]
Settings = TypeVar("Settings", bound="Limited")

DEFAULT_PRESET: Preset = "draft"
SURFACE_WIDTH = 2048  # larger panoramas are reduced to this
GROUND = "ground"  # stands for a depth file
DEMO_FOLDER = "panoroam-demo"


def limited(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Limited:
    """Settings that refuse values outside their stated ranges."""

    def __post_init__(self) -> None:
        for name, spec in self.__dataclass_fields__.items():
            if "range" in spec.metadata:
                require_range(name.replace("_", " "), getattr(self, name), *spec.metadata["range"])

    def override(self: Settings, **changes: Any) -> Settings:
        """A copy with the changes that are not None."""
        return replace(self, **{name: value for name, value in changes.items() if value is not None})


@dataclass(frozen=True)
class DepthSettings(Limited):
    kind: DepthKind = "auto"
    camera_height: float = limited(1.4, 0.05, 100.0)  # metres above the floor


@dataclass(frozen=True)
class RingSettings(Limited):
    reach: float = limited(0.4, 0.05, 0.9)  # the paper's gamma: the share of the free distance that is walked
    clearance: float = limited(0.3, 0.05, 2.0)  # metres


@dataclass(frozen=True)
class ExploreSettings(Limited):
    fill: Fill = "classical"
    stops: int = limited(12, 1, 200)
    width: int = 1024  # of the panorama cast at each stop
    lift: float = 0.25  # metres above and below each stop
    min_new: float = 2e-4  # a view with a smaller share of holes is skipped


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
    ring: RingSettings = RingSettings()
    explore: ExploreSettings = ExploreSettings()
    fit: FitSettings = FitSettings()


PRESETS: dict[str, SceneSettings] = {
    "draft": SceneSettings(),
    "paper": SceneSettings(
        explore=ExploreSettings(stops=24, width=2048),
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


def look_up(subject: str, name: str, choices: dict[str, Any]) -> Any:
    if name not in choices:
        raise InputError(subject, f"{name!r} is unknown", f"Choose one of {', '.join(choices)}")
    return choices[name]
