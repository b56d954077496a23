"""What the small models can do, through the product's own samplers, on walks that they were not trained on."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw

from ...core.base.progress import Progress, silent, track
from ...core.base.settings import NEGATIVE_PROMPT, REALTIME_PRESETS, SAMPLER_PRESETS, PaintSettings, SamplerSettings
from ...core.inpaint.motion import MotionPainter
from ...core.jobs.refine import Segments, refine_video
from ...core.jobs.rig import Rig, Watch
from ...core.jobs.roam import Roam, lead_in
from ...core.metrics.video import psnr
from ...core.omniroam import pixels, text
from ...core.omniroam.checkpoint import Checkpoint, read_checkpoint
from ...core.omniroam.clips import Clip
from ...core.omniroam.codec import Codec
from ...core.omniroam.model import load_model
from ...core.omniroam.spec import FRAMES_PER_LATENT
from ...core.panorama.panorama import Panorama
from ...core.sphere.images import resize
from ...core.video.walk import Walk, scene_folders
from ..data.pairs import Faces
from ..self_forcing import student_of

CPU = torch.device("cpu")
UNGUIDED = SAMPLER_PRESETS["standard"].override(guidance=1)
SPEED = 4
Frames = np.ndarray  # [N, H, W, 3] bytes


@dataclass(frozen=True)
class Stretch:
    """Of a walk."""

    walk: Walk
    start: int

    def clip(self, speed: int, frames: int, way: int = 1) -> Clip:
        positions = self.walk.positions[self.start :: speed * FRAMES_PER_LATENT][: frames // FRAMES_PER_LATENT + 1]
        return Clip(way * (positions - positions[0]))

    def truth(self, speed: int, frames: int, height: int) -> Frames:
        return np.array([resize(self.walk.picture(self.start + speed * index), height) for index in range(frames)])


def stretches(root: Path, each: int = 3) -> list[Stretch]:
    walks = map(Walk.read, scene_folders(root, "test"))
    return [Stretch(walk, int(start)) for walk in walks for start in np.linspace(0, len(walk.names) - 82, each)]


@dataclass(frozen=True)
class Studio:
    """The small models in `folder`, run as `panoroam video` runs them."""

    folder: Path
    work: Path

    def rig(self, model: str | Checkpoint) -> Rig:
        checkpoint = read_checkpoint(self.folder / f"{model}.safetensors") if isinstance(model, str) else model
        codec = Codec.read(self.folder / "codec.safetensors", CPU, torch.float32)
        contexts = text.embed_with_files(["", NEGATIVE_PROMPT], self.folder / "prompts", CPU)
        return Rig(
            load_model(checkpoint, CPU, torch.float32), codec, contexts, checkpoint.spec.width, self.work, Watch()
        )

    def roam(self, rig: Rig, stretch: Stretch, speed: int, settings: Any = UNGUIDED, way: int = 1) -> Frames:
        start = lead_in(Panorama(stretch.walk.picture(stretch.start)), rig.model.spec, rig.width)
        (take,) = Roam(rig, start, [stretch.clip(speed, rig.model.spec.frames, way)], [0], settings).run()
        return np.array(list(take.frames()))


def mean_psnr(videos: Iterable[Frames], truths: Iterable[Frames]) -> float:
    return round(psnr(np.concatenate(list(videos)), np.concatenate(list(truths))), 2)


def follows_the_path(studio: Studio, places: list[Stretch]) -> dict[str, Any]:
    rig = studio.rig("preview")
    frames, height = rig.model.spec.frames, rig.width // 2
    truths = [place.truth(SPEED, frames, height) for place in places]
    made = {way: [studio.roam(rig, place, SPEED, way=way) for place in places] for way in (1, -1)}

    def travel(place: Stretch, speed: int) -> float:
        """Metres to the place on the walk whose true picture is most like the last frame."""
        errors = (place.truth(2, 41, height) - studio.roam(rig, place, speed)[-1].astype(float)) ** 2
        return 2 * place.walk.spacing * int(errors.mean((1, 2, 3)).argmin())

    return {
        "right path": mean_psnr(made[1], truths),
        "opposite path": mean_psnr(made[-1], truths),
        "first frame repeated": mean_psnr((truth[[0] * frames] for truth in truths), truths),
        "metres travelled, by speed": {
            s: round(float(np.median([travel(p, s) for p in places])), 2) for s in (1, 2, 4)
        },
    }


def refined(studio: Studio, place: Stretch) -> tuple[Frames, Frames, Frames]:
    """Of the same preview: refine's video, the preview resized and blended, and the truth."""
    fast, rig = studio.roam(studio.rig("preview"), place, SPEED), studio.rig("refine")
    segments = Segments.plan("preview", len(fast), SPEED, rig.model.spec.frames)
    made = np.array(list(refine_video(fast, segments, rig, 0, UNGUIDED).frames()))
    large = (torch.from_numpy(resize(frame, rig.width // 2)).float() for frame in fast)
    blended = torch.stack(list(pixels.retime(large, len(fast), len(made)))).round().byte().numpy()
    return made, blended, place.truth(1, len(made), rig.width // 2)


def refine_helps(studio: Studio, places: list[Stretch]) -> dict[str, float]:
    made, blended, truths = zip(*(refined(studio, place) for place in places), strict=True)
    return {"refined": mean_psnr(made, truths), "resized and blended": mean_psnr(blended, truths)}


def student_nears_teacher(studio: Studio, places: list[Stretch]) -> dict[str, float]:
    teacher = read_checkpoint(studio.folder / "preview.safetensors")
    untaught = student_of(teacher.network(CPU, torch.float32))
    rigs = {
        "before": studio.rig(Checkpoint(teacher.path, untaught.spec, untaught.state_dict())),
        "after": studio.rig("self-forcing"),
    }
    taught = [studio.roam(studio.rig(teacher), place, 1) for place in places]
    made = {
        name: [studio.roam(rig, place, 1, REALTIME_PRESETS["standard"]) for place in places]
        for name, rig in rigs.items()
    }
    return {name: mean_psnr(videos, taught) for name, videos in made.items()}


def presets_converge(studio: Studio, places: list[Stretch], settings: dict[str, SamplerSettings]) -> dict[str, float]:
    """Against 1,000 Euler steps, all with guidance and all decoded alike."""
    rig, converged = studio.rig("preview"), SAMPLER_PRESETS["paper"].override(steps=1000)
    made = {
        name: [studio.roam(rig, place, SPEED, own.override(wrap=True)) for place in places]
        for name, own in (settings | {"": converged}).items()
    }
    return {name: mean_psnr(made[name], made[""]) for name in settings}


def painted(folder: Path, faces: dict[str, np.ndarray], adapter: Path | None, motion: np.ndarray) -> Frames:
    painter = MotionPainter.load(str(folder / "inpainter"), adapter, PaintSettings(), CPU, silent)
    return np.where(
        faces["mask"][..., None], painter(faces["cast"], faces["mask"], [""] * len(motion), motion), faces["cast"]
    )


def adapter_helps(folder: Path, pairs: Path, count: int = 400) -> tuple[dict[str, float], dict[str, Frames]]:
    """The mean absolute error in the holes, in 8-bit levels; and the pictures."""
    samples = [Faces.of(pairs, 32, "test")(index) for index in range(count)]
    faces, adapter = (
        {name: np.array([s[name].numpy() for s in samples]) for name in samples[0]},
        folder / "inpaint.safetensors",
    )
    made = {
        "base": painted(folder, faces, None, faces["motion"]),
        "true motion": painted(folder, faces, adapter, faces["motion"]),
        "shuffled motion": painted(folder, faces, adapter, np.roll(faces["motion"], 1, 0)),
    }
    errors = {
        name: round(float(np.abs(found - faces["target"].astype(int))[faces["mask"]].mean()), 2)
        for name, found in made.items()
    }
    return errors, {"holes": faces["cast"] * ~faces["mask"][..., None], **made, "truth": faces["target"]}


def prove(folder: Path, data: Path, progress: Progress) -> tuple[dict[str, Any], Image.Image]:
    seen, new = stretches(data / "walks"), stretches(data / "new rooms")
    with TemporaryDirectory() as work:
        studio, (errors, faces) = Studio(folder, Path(work)), adapter_helps(folder, data / "pairs")
        figures: dict[str, Any] = {"inpainting error": errors}
        for check in track([follows_the_path, refine_helps, student_nears_teacher], "Proving", progress):
            figures[check.__name__.replace("_", " ")] = {
                "new walks": check(studio, seen),
                "new rooms": check(studio, new),
            }
        figures["presets against 1,000 steps"] = presets_converge(studio, seen[::6], SAMPLER_PRESETS)
        (made, blended, truth), rig = refined(studio, seen[0]), studio.rig("preview")
        rows = {"truth": truth[::20], "preview, resized": blended[::20], "refined": made[::20]}
        rows["opposite path"] = studio.roam(rig, seen[0], SPEED, way=-1)[::5]
    return figures, _sheet(
        rows
        | {name: faces[name][:10] for name in ("holes", "base", "true motion")}
        | {"true faces": faces["truth"][:10]}
    )


def _sheet(rows: dict[str, Frames]) -> Image.Image:
    sheet = Image.new("RGB", (1080, 100 * len(rows)), "white")
    for index, (name, frames) in enumerate(rows.items()):
        sheet.paste(
            Image.fromarray(np.hstack(list(frames))).resize((960, 96), Image.Resampling.BICUBIC), (120, 100 * index + 2)
        )
        ImageDraw.Draw(sheet).text((4, 100 * index + 50), name, "black", anchor="lm", font_size=14)
    return sheet
