"""What a network is for, and its sizes."""

from dataclasses import dataclass

from ..base.settings import Stage

PIXELS_PER_LATENT = 8  # along each side
FRAMES_PER_LATENT = 4  # after the first frame, which has a latent to itself
TEXT_ROWS = 512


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
