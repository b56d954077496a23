"""Super-resolution of panoramas, in tiles that wrap round the seam and over the poles."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor

from ..base.errors import InputError, require_finite
from ..base.memory import Portion, memory_advice
from ..base.models import loading
from ..base.progress import Progress, silent, track
from ..base.weights import read_weights
from ..panorama.panorama import to_bytes
from ..sphere.images import resize, wrap_pad

Upscaler = Callable[[Tensor], Tensor]  # [1, 3, H, W] in 0..1 to a whole multiple of that size
TILE, MIN_TILE, MARGIN = 256, 32, 32


@memory_advice("The upscaler")
def load_upscaler(path: Path, device: torch.device) -> Upscaler:
    from spandrel import ImageModelDescriptor, ModelLoader, canonicalize_state_dict

    weights = read_weights(path, "an upscaling model")[0]
    with loading(path, "an upscaling model"):
        model = ModelLoader().load_from_state_dict(canonicalize_state_dict(weights))
    if not isinstance(model, ImageModelDescriptor) or (model.input_channels, model.output_channels) != (3, 3):
        raise InputError(path, "does not take and give colour pictures", "Use a model such as Real-ESRGAN")
    model.to(device, torch.float16 if device.type == "cuda" and model.supports_half else torch.float32).eval()
    return lambda pixels: model(pixels.to(device, model.dtype))


@torch.no_grad()
@memory_advice("The upscaler")
def upscale(
    image: np.ndarray, upscaler: Upscaler, factor: int = 2, where: np.ndarray | None = None, progress: Progress = silent
) -> np.ndarray:
    """Bytes, `factor` times as large whatever the model's own scale. Tiles with nothing of `where` are only resized."""
    tile, margin = TILE if where is None else TILE // 2, min(MARGIN if where is None else MARGIN // 2, len(image))
    result, padded = resize(image, factor * len(image)).copy(), wrap_pad(image, margin)
    corners = product(range(0, len(image), tile), range(0, image.shape[1], tile))
    wanted = [(v, u) for v, u in corners if where is None or where[v : v + tile, u : u + tile].any()]
    portion = Portion(tile, MIN_TILE)
    for v, u in track(wanted, "Upscaling", progress):
        piece = padded[v : v + tile + 2 * margin, u : u + tile + 2 * margin]
        large = portion.run(partial(_enlarge, piece, upscaler, factor, margin))
        result[factor * v : factor * (v + tile), factor * u : factor * (u + tile)] = large
    return result


def _enlarge(piece: np.ndarray, upscaler: Upscaler, factor: int, margin: int, side: int) -> np.ndarray:
    """What lies within the piece's margin, in parts of `side` that each have such a margin too."""

    def part(v: int, u: int) -> np.ndarray:
        small = piece[v : v + side + 2 * margin, u : u + side + 2 * margin]
        large = upscaler(torch.tensor(small).movedim(-1, 0)[None] / 255)[0].float().cpu()
        require_finite(large, "The upscaler")
        size, inner = (factor * small.shape[1], factor * small.shape[0]), factor * margin
        fitted = cv2.resize(large.movedim(0, -1).numpy(), size, interpolation=cv2.INTER_AREA)
        return to_bytes(fitted[inner:-inner, inner:-inner])

    rows, columns = (range(0, length - 2 * margin, side) for length in piece.shape[:2])
    return np.vstack([np.hstack([part(v, u) for u in columns]) for v in rows])
