"""The settings of `panoroam eval`. Flags read them, so this file imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal

from .settings import MAX_SPEED, Fill, Limited, Preset, limited

Network = Literal["clip", "clip-iqa", "inception", "lpips"]
Method = Literal["preview", "refine", "autoregressive", "realtime"]
Route = Literal["forward", "backward", "left", "right", "s_curve", "loop", "truth"]

PAPER_METHODS: tuple[Method, ...] = "preview", "refine", "autoregressive"
ABLATED_PRESET: Preset = "paper"
ABLATED_FILL: Fill = "motion"


@dataclass(frozen=True)
class CircleSettings(Limited):
    """RoamScene3D IV-D. The paper gives the number of views and the reach; the rest are ours."""

    views: int = limited(20, 2, 1000)
    size: int = limited(512, 64, 2048)  # pixels a side
    view_seed: int = limited(0, 0, 2**32 - 1)
    reach: float = 0.3  # of the nearest distance at eye level
    bob: float = 0.1  # of the radius, up or down
    pitch: float = 15.0  # degrees, up or down


@dataclass(frozen=True)
class ProtocolSettings(Limited):
    """OmniRoam 4.1."""

    count: int = limited(24, 1, 10_000)  # places
    speed: int = limited(int(MAX_SPEED), 1, int(MAX_SPEED))  # of the preview; 8 gives the paper's 641 frames


@dataclass(frozen=True)
class AutoencoderSettings(Limited):
    height: int = limited(256, 32, 512)  # to which every frame is resized
    channels: int = limited(32, 4, 64)  # of the first layer
    steps: int = limited(2000, 1, 1_000_000)
    batch: int = limited(8, 2, 256)
    pictures: int = limited(1000, 2, 20_000)  # the most that are read, and held in memory
    seed: int = limited(0, 0, 2**32 - 1)
