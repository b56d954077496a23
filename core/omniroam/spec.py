"""What a network is for, and its sizes."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

from ..base.errors import InputError
from ..base.settings import Stage, WalkSettings

PIXELS_PER_LATENT = 8  # along each side
FRAMES_PER_LATENT = 4  # after the first frame, which has a latent to itself
TEXT_ROWS = 512
MAX_FRAMES = 1025
MAX_SIZE, MAX_SIZES = 2**20, {"patch": 64, "window": 2**31}  # so that no product of them overflows


@dataclass(frozen=True)
class Spec:
    """The defaults are those of the released networks."""

    stage: Stage
    dim: int = 1536
    num_heads: int = 12
    num_layers: int = 30
    ffn_dim: int = 8960
    text_dim: int = 4096
    freq_dim: int = 256
    channels: int = 16
    patch: int = 2
    global_context: bool = False  # refine only
    # What it was trained on, which the weights do not tell.
    width: int = 960
    frames: int = 81
    block: int = 3  # latent frames that realtime makes at once
    window: int = 32_760  # tokens that a realtime block sees, its own included
    text_rows: int = TEXT_ROWS

    def resized(self, sizes: dict[str, Any], subject: str | Path) -> "Spec":
        """With other sizes, from a file that is not trusted."""
        numbers = {name for name, value in vars(self).items() if type(value) is int}
        spec, (narrowest, widest) = (
            replace(self, **{name: sizes[name] for name in numbers & sizes.keys()}),
            WalkSettings.limits("width"),
        )
        if not (
            self.stage in get_args(Stage)
            and all(name in numbers and type(size) is int for name, size in sizes.items())
            and all(0 < getattr(spec, name) <= MAX_SIZES.get(name, MAX_SIZE) for name in numbers)
            and spec.dim % (2 * spec.num_heads) == 0
            and narrowest <= spec.width <= widest
            and spec.text_rows <= TEXT_ROWS
            and spec.frames in range(1 + FRAMES_PER_LATENT, MAX_FRAMES + 1, FRAMES_PER_LATENT)
            and (spec.stage != "realtime" or spec.latent_frames % spec.block == 0)
        ):
            raise InputError(
                subject, f"states sizes that cannot be run ({self.stage!r:.20}, {sizes!r:.200})", "Correct them"
            )
        return spec

    @property
    def latent_frames(self) -> int:
        return (self.frames - 1) // FRAMES_PER_LATENT + 1

    @property
    def width_step(self) -> int:
        """A 2:1 picture divides into whole tokens only if its width is a multiple of this."""
        return 2 * PIXELS_PER_LATENT * self.patch

    def tokens(self, width: int) -> int:
        """In one latent frame."""
        return 2 * (width // self.width_step) ** 2
