"""The steps from nothing to the small models. Each is skipped or resumed if it has been started before."""

import json
import shutil
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ...core.base.files import atomic
from ...core.base.progress import Progress, silent
from ..data.pairs import pairs
from ..data.walks import walks
from ..inpaint import InpaintTrainer
from ..loop import train
from ..preview import PreviewTrainer
from ..refine import RefineTrainer
from ..self_forcing import SelfForcingTrainer
from . import bases
from .proof import prove

ROOMS, NEW_ROOMS, WIDTH = 3, 3, 128
FLOOR = -1.52  # the underside of the rooms' floors, which puts the camera 1.28 m up
CODEC_STEPS, AUTOENCODER_STEPS = 5000, 1500


def make_data(out: Path, progress: Progress) -> None:
    common: dict[str, Any] = {"width": WIDTH, "depth": True, "floor": FLOOR, "progress": progress}
    walks(out=out / "walks", rooms=ROOMS, walks=2, frames=800, **common)
    walks(out=out / "walks", rooms=ROOMS, seed=2, walks=2, frames=200, test=True, **common)
    walks(out=out / "new rooms", rooms=NEW_ROOMS, first_room=ROOMS, frames=200, test=True, **common)
    pairs([out / "walks"], out=out / "pairs", points=20, width=WIDTH, progress=progress)


def make_video_models(out: Path, progress: Progress) -> None:
    if not (out / "codec.safetensors").exists():
        bases.write_prompts(out / "prompts")
        bases.train_codec(out / "walks", out / "codec.safetensors", CODEC_STEPS, progress)
    for kind in PreviewTrainer, SelfForcingTrainer, RefineTrainer:
        train(kind, "tiny", out=out / kind.name, data=out, device="cpu", progress=progress)


def make_inpainter(out: Path, progress: Progress) -> None:
    if not (out / "inpaint-start").exists():
        bases.start_inpainter(out / "pairs", draft := out / ".inpaint-start", AUTOENCODER_STEPS, progress)
        draft.rename(out / "inpaint-start")
    for kind in bases.BaseInpaintTrainer, InpaintTrainer:
        train(kind, "tiny", out=out / kind.name, data=out, device="cpu", progress=progress)


def gather(out: Path) -> Path:
    """The models in one folder, at half precision."""
    shutil.rmtree(models := out / "models", ignore_errors=True)
    shutil.copytree(out / "prompts", models / "prompts", ignore=shutil.ignore_patterns("*.lock"))
    shutil.copytree(out / "inpaint-base/pipeline", models / "inpainter")
    for file in (
        out / "codec.safetensors",
        *(out / name / f"{name}.safetensors" for name in ("preview", "refine", "self-forcing", "inpaint")),
    ):
        shutil.copy(file, models)
    for file in models.rglob("*.json"):  # diffusers notes there the folder that it loaded from
        kept = {key: value for key, value in json.loads(file.read_text("utf-8")).items() if key != "_name_or_path"}
        file.write_text(json.dumps(kept, indent=1) + "\n", "utf-8")
    for file in models.rglob("*.safetensors"):
        with safe_open(file, "pt") as opened:
            metadata = opened.metadata()
        with atomic(file) as (draft,):
            save_file({name: value.half() for name, value in load_file(file).items()}, draft, metadata)
    return models


def tiny(*, out: str | Path, progress: Progress = silent) -> dict[str, Any]:
    """Train everything into the folder `out`, and return the figures that it also writes to proof.json."""
    for step in make_data, make_video_models, make_inpainter:
        step(Path(out), progress)
    figures, picture = prove(gather(Path(out)), Path(out), progress)
    with atomic(Path(out, "proof.json"), Path(out, "proof.png")) as (text, image):
        text.write_text(json.dumps(figures, indent=1) + "\n", "utf-8")
        picture.save(image)
    return figures
