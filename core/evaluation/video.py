"""The figures of one video (OmniRoam 3.3 and 4.1), taken a frame at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from ..base.device import choose_device
from ..base.errors import InputError
from ..base.files import reserved
from ..base.progress import Progress, silent
from ..base.settings import WalkSettings
from ..metrics import video as formulas
from ..metrics.image import ssim
from ..metrics.sets import frechet_distance
from ..omniroam.clips import METRES_PER_FRAME
from ..sphere.images import resize
from ..video.video import Video, read_video
from ..video.walk import Walk
from .judges import OF_VIDEOS, Judges
from .places import Stretch
from .plots import CURVES, plot_curves
from .results import Figures, Row, result_files, summarise, write_result

FIRST = 81  # frames, to which the paper's Table 1 keeps FAED, SSIM and LPIPS
STILL = 1.0  # levels; a video that never differs from its first frame by more, on average, is frozen
SMALLEST = 16  # rows, for SSIM's window and LPIPS's trunk
NO_TRUTH: Figures = dict.fromkeys(["faed", "ssim", "lpips", "psnr"], "there is no true video")
Series = dict[str, np.ndarray]  # by name, a value or a vector for each frame


def measure(frames: Iterable[np.ndarray], truth: Iterable[np.ndarray] | None, judges: Judges, loop: bool) -> Series:
    """The truth is resized to the video."""
    series, seam, first = defaultdict(list), formulas.Seam(), None
    for frame, true in zip(seam.watch(frames), repeat(None) if truth is None else truth, strict=truth is not None):
        first = frame if first is None else first
        found: dict[str, Any] = {"change": cv2.norm(frame, first, cv2.NORM_L1) / frame.size}
        if loop and "clip" in judges:
            found["embedding"] = judges.embed(frame)
        if "autoencoder" in judges:
            found["made"] = judges.encode(frame)
        if true is not None:
            found |= _compare(frame, resize(true, len(frame)), judges)
        for name, value in found.items():
            series[name].append(value)
    arrays = {name: np.array(values) for name, values in series.items()}
    if "embedding" in arrays:
        arrays["similarity"] = arrays["embedding"] @ arrays["embedding"][0]
    return arrays | {"seam": np.array([seam.across, seam.elsewhere]) / seam.frames}


def _compare(frame: np.ndarray, true: np.ndarray, judges: Judges) -> dict[str, Any]:
    made, real = (torch.tensor(picture, device=judges.device) / 255 for picture in (frame, true))
    found: dict[str, Any] = {"psnr": formulas.psnr([frame], [true]), "ssim": float(ssim(made, real))}
    if "lpips" in judges:
        found["lpips"] = judges.lpips(frame, true)
    if "autoencoder" in judges:
        found["real"] = judges.encode(true)
    return found


def own_figures(series: Series, judges: Judges, loop: bool) -> Figures:
    """Those that need no truth."""
    across, elsewhere = series["seam"].tolist()
    figures: Figures = {"frames": len(series["change"]), "seam": across}
    figures["seam_ratio"] = across / elsewhere if elsewhere else "no two columns differ"
    if loop and series["change"].max() < STILL:  # or the ratio would be that of two noises
        figures["loop"] = formulas.FROZEN
    elif loop:
        figures["loop"] = judges.missing.get("clip") or formulas.loop_consistency(series["embedding"])
    return figures


def _spans(frames: int) -> dict[str, slice]:
    return {"": slice(None)} | ({f"_{FIRST}": slice(FIRST)} if frames > FIRST else {})


def likeness(series: Series, judges: Judges) -> Figures:
    """To the truth."""
    figures = {"psnr": formulas.mean_psnr(series["psnr"])} | formulas.window_psnr(series["psnr"])
    for suffix, span in _spans(len(series["psnr"])).items():
        figures[f"ssim{suffix}"] = float(series["ssim"][span].mean())
        figures[f"lpips{suffix}"] = judges.missing.get("lpips") or float(series["lpips"][span].mean())
    return figures


def faed(videos: Callable[[str], Iterable[Series]], judges: Judges) -> Figures:
    """Between all made frames and all real ones. `videos` gives either kind of each video, so that one is held."""
    if "autoencoder" not in judges:
        return {"faed": judges.missing["autoencoder"]}

    def features(kind: str, span: slice) -> Iterator[np.ndarray]:
        return (video[kind][span] for video in videos(kind) if kind in video)

    spans = _spans(len(next(features("made", slice(None))))).items()
    return {f"faed{suffix}": frechet_distance(features("made", span), features("real", span)) for suffix, span in spans}


def listed(curve: np.ndarray) -> list[float | None]:
    """For JSON, which has no infinity."""
    return [round(value, 5) if math.isfinite(value) else None for value in curve.tolist()]


def _true_frames(truth: Path, video: Video, speed: float | None) -> Iterable[np.ndarray]:
    if truth.is_dir():
        if not (speed := speed or video.speed):
            raise InputError(video.path, "does not say how fast it moves", "Give --speed, where 1 is 0.02 m a frame")
        stretch = Stretch.of(Walk.read(truth), max(video.count - 1, 1) * METRES_PER_FRAME * speed)
        return stretch.frames(np.linspace(0, 1, video.count))
    if (true := read_video(truth)).count != video.count:
        raise InputError(truth, f"has {true.count} frames, and the video {video.count}", "Cut them to one length")
    return true.frames()


def eval_video(
    video: str | Path,
    *,
    out: str | Path,
    truth: str | Path | None = None,
    speed: float | None = None,
    autoencoder: str | Path | None = None,
    without: Sequence[str] | None = None,
    device: str = "auto",
    force: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Measure a 360 video into the folder `out`. Its `truth` is another video, or a walk that starts where it does."""
    WalkSettings().override(speed=speed)
    with reserved(*(files := result_files(out)), force=force):
        made = read_video(Path(video))
        if made.height < SMALLEST:
            raise InputError(made.path, f"is {made.height} rows high", f"Give a video of {SMALLEST} or more")
        if speed is not None and not (truth and Path(truth).is_dir()):
            raise InputError("speed", "it only says which frames of a walk are the truth", "Leave it out")
        true = None if truth is None else _true_frames(Path(truth), made, speed)
        judges = Judges.gather(
            OF_VIDEOS if truth else ["clip"], choose_device(device), without, autoencoder=autoencoder
        )

        def frames() -> Iterator[np.ndarray]:
            for done, frame in enumerate(made.frames(), 1):
                yield frame
                progress("Measuring", done, made.count)

        series = measure(frames(), true, judges, loop=True)
        figures = own_figures(series, judges, loop=True)
        if truth is None:
            figures |= NO_TRUTH
        else:
            figures |= likeness(series, judges) | faed(lambda kind: [series], judges)
        curves = {"video": {name: listed(series[name]) for name in CURVES if name in series}}
        inputs = {"video": made.path.name, "truth": truth and Path(truth).name, "speed": speed or made.speed}
        result = summarise({"video": Row(figures)}, judges, settings=inputs, curves=curves)
        return write_result(result, files, partial(plot_curves, curves))
