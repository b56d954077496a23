"""Training FAED's auto-encoder on real panoramas."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from ..base.device import choose_device
from ..base.errors import InputError, require_finite
from ..base.files import atomic, require_suffix, reserved
from ..base.judging import AutoencoderSettings
from ..base.progress import Progress, silent, track
from ..metrics.autoencoder import HEIGHTS, Encoder
from ..panorama.files import read_panorama
from ..sphere.images import resize
from .places import read_places

RATE = 2e-3  # at its peak


def _read_pictures(folder: Path, settings: AutoencoderSettings, progress: Progress) -> np.ndarray:
    files: list[Path] = []
    for place in read_places(folder, "train"):
        files += [place] if isinstance(place, Path) else [place.folder / name for name in place.names]
    chosen = np.linspace(0, len(files) - 1, min(len(files), settings.pictures)).round().astype(int)
    pictures = np.empty((len(chosen), settings.height, 2 * settings.height, 3), np.uint8)
    for picture, index in zip(pictures, track(chosen, "Reading", progress), strict=True):
        picture[:] = resize(read_panorama(files[index]).image, settings.height)
    return pictures


def eval_autoencoder(
    folder: str | Path,
    *,
    out: str | Path,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, float]:
    """Train on a folder's training walks or its panoramas. Returns the first and last mean error, in 8-bit levels."""
    settings, chosen = AutoencoderSettings().override(**options), choose_device(device)
    if settings.height not in HEIGHTS:
        raise InputError("height", f"{settings.height} is not a power of two", f"Give one of {HEIGHTS}")
    require_suffix(out := Path(out), ".safetensors")
    with reserved(out, force=force):
        pictures, rng = _read_pictures(Path(folder), settings, progress), np.random.default_rng(settings.seed)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(settings.seed)
            encoder = Encoder(settings.height, settings.channels)
            network = nn.Sequential(encoder, encoder.decoder()).to(chosen)
        optimiser, errors = torch.optim.Adam(network.parameters(), RATE), []
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, settings.steps)
        for _ in track(range(settings.steps), "Training", progress):
            drawn = rng.integers(len(pictures), size=settings.batch)
            turned = np.stack([np.roll(pictures[index], rng.integers(2 * settings.height), 1) for index in drawn])
            pixels = torch.from_numpy(turned).to(chosen).movedim(-1, 1) / 127.5 - 1
            loss = (network(pixels) - pixels).abs().mean()
            require_finite(loss, "The auto-encoder")
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            errors.append(127.5 * loss.item())
        with atomic(out) as (draft,):
            encoder.write(draft)
        return {"first": round(errors[0], 2), "last": round(float(np.mean(errors[-10:])), 2)}
