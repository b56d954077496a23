"""Between ComfyUI and the video stages: VIDEO, VAE, CONDITIONING and live previews."""

import math
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import folder_paths
import numpy as np
import torch
from comfy.latent_formats import Wan21
from comfy.utils import ProgressBar
from comfy_api.latest import InputImpl
from latent_preview import Latent2RGBPreviewer
from PIL import Image

from ..core.base.device import half_precision
from ..core.base.errors import InputError
from ..core.base.files import atomic
from ..core.base.settings import ROAM_FPS, VIDEO_SUFFIXES, Stage
from ..core.base.shots import View
from ..core.jobs.rig import Rig, Take, Watch, choose_width
from ..core.omniroam.codec import Codec
from ..core.panorama.panorama import Panorama
from ..core.video.files import write_video
from ..core.video.video import Video, read_video
from . import host
from .load import panorama_of
from .native_model import as_model

PREVIEW_SIZE = 512


def as_codec(vae: Any, device: torch.device) -> Codec:
    """Our streaming pass over the weights of ComfyUI's VAE, whose own cannot wrap or show frames early."""
    return Codec(vae.get_sd(), "vae", device, half_precision(device))


def make_rig(stage: Stage, patcher: Any, vae: Any, conditionings: list[Any], width: int | None) -> Rig:
    model = as_model(patcher, stage)
    if any(len(conditioning) != 1 or len(conditioning[0][0]) != 1 for conditioning in conditionings):
        raise InputError("conditioning", "holds several prompts", "Give one prompt to each socket")
    contexts = [conditioning[0][0].cpu() for conditioning in conditionings]
    work = Path(folder_paths.get_output_directory(), "panoroam", "work")  # the temp folder is emptied at each start
    return Rig(model, as_codec(vae, model.device), contexts, choose_width(model.spec, width), work, _live_watch())


def _live_watch() -> Watch:
    bar, sketcher = ProgressBar(1), Latent2RGBPreviewer(Wan21.latent_rgb_factors, Wan21.latent_rgb_factors_bias)

    def show(picture: Image.Image) -> None:
        bar.update_absolute(bar.current, preview=("JPEG", picture, PREVIEW_SIZE))

    def frames(pixels: np.ndarray) -> None:
        show(Image.fromarray(pixels[-1]))

    def latents(clean: torch.Tensor) -> None:
        show(sketcher.decode_latent_to_preview(clean[:, :, -1]))

    return Watch(host.progress_bar(bar), frames, latents)


def starting_point(panorama: torch.Tensor | None, video: Any) -> Panorama | Video:
    if (panorama is None) == (video is None):
        raise InputError("panorama and video", "exactly one is needed", "Connect the one to start from")
    return as_file(video) if panorama is None else panorama_of(panorama)


def as_file(video: Any) -> Video:
    """A whole file is read where it lies. Any other VIDEO is written out without loss."""
    if isinstance(video, InputImpl.VideoFromFile) and isinstance(source := video.get_stream_source(), str):
        start, duration = video.get_active_trim_window()
        if not (start or duration):
            return read_video(Path(source))
        if source.lower().endswith(VIDEO_SUFFIXES):  # ComfyUI's own reader would drop the tags and the pixels' shape
            whole = read_video(Path(source))
            return read_video(_lossless(whole.between(start, start + (duration or math.inf)), whole.fps, whole.speed))
    parts = video.get_components()
    if not len(parts.images):
        raise InputError("video", "has no frames", "Check how it was trimmed")
    frames = (host.as_panorama(image[None], "video") for image in parts.images)
    even = (frame.at_most(frame.height // 2 * 4).image for frame in frames)
    return read_video(_lossless(even, parts.frame_rate, view="flat"))  # untagged, so that its looks are judged


def as_video(take: Take) -> Any:
    return InputImpl.VideoFromFile(str(_lossless(take.frames(), ROAM_FPS, round(take.speed, 3))))


def _lossless(
    frames: Iterable[np.ndarray], fps: int | Fraction, speed: float | None = None, view: View = "360"
) -> Path:
    with atomic(file := host.temporary_file(".mp4")) as (draft,):
        write_video(host.cancellable(frames), draft, fps, speed, lossless=True, view=view)
    return file
