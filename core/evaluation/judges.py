"""The trained models that metrics need. Each is loaded when first used; one that is missing has a reason instead."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from ..base import models
from ..base.errors import InputError
from ..base.files import digest
from ..base.models import JUDGES
from ..base.notes import logger
from ..base.settings import look_up
from ..base.weights import read_weights
from ..graph.models import Clip
from ..metrics.autoencoder import Encoder
from ..metrics.natural import Brisque, Niqe
from ..sphere.images import resize

OF_VIDEOS, OF_SCENES = ("clip", "lpips", "autoencoder"), ("brisque", "niqe", "inception", "clip", "clip-iqa")
QUALITIES = {  # CLIP-IQA's pairs of prompts
    "quality": ("Good photo.", "Bad photo."),
    "colourful": ("Colorful photo.", "Dull photo."),
    "sharp": ("Sharp photo.", "Blurry photo."),
}
BRISQUE_MODEL, BRISQUE_RANGE, NIQE_MODEL = "brisque_model_live.yml", "brisque_range_live.yml", "niqe_pris_params.npz"
OFF_THE_HUB = {  # the file that is looked for in the folders of PANOROAM_MODELS, and how to get it
    "brisque": (BRISQUE_MODEL, f"give --brisque the {BRISQUE_MODEL} of OpenCV's quality module"),
    "niqe": (NIQE_MODEL, f"give --niqe the {NIQE_MODEL} of BasicSR or MMagic"),
    "autoencoder": ("faed.ckpt", "give --autoencoder a file, such as `panoroam eval autoencoder` makes"),
}


def _find(name: str) -> Path | None:
    if name in JUDGES:
        return models.find(name)
    return next(filter(Path.is_file, (folder / OFF_THE_HUB[name][0] for folder in models.folders())), None)


@dataclass
class Judges:
    device: torch.device
    files: dict[str, Path]
    missing: dict[str, str]  # the reason for each

    @classmethod
    def gather(
        cls, names: Sequence[str], device: torch.device, without: Sequence[str] | None, **chosen: str | Path | None
    ) -> "Judges":
        """Before long work: a file that is named must load, and what is missing is said."""
        for library in "torchmetrics", "matplotlib", "trimesh":
            if not find_spec(library):
                raise InputError(library, "is not installed", 'Run `pip install ".[eval]"` in PanoRoam\'s folder')
        judges, without = cls(device, {}, {}), [without] if isinstance(without, str) else without or ()
        for name in without:
            look_up("without", name, JUDGES)
        for name in names:
            if name in without:
                judges.missing[name] = f"{name} was left out with --without"
            elif file := chosen.get(name) or _find(name):
                judges.files[name] = Path(file)
            else:
                cure = f"run `panoroam models fetch {name}`" if name in JUDGES else OFF_THE_HUB[name][1]
                judges.missing[name] = f"there is no {name} model: {cure}"
                logger.warning(f"Some metrics will not be measured, since {judges.missing[name]}.")
        for name in judges.files.keys() & OFF_THE_HUB.keys():
            getattr(judges, name)
        return judges

    def __contains__(self, name: str) -> bool:
        return name in self.files

    @cached_property
    def identities(self) -> dict[str, str]:
        """Values compare only where these are equal."""
        return {
            name: JUDGES[name].repository if name in JUDGES else f"{file.name} {digest(file)[:16]}"
            for name, file in self.files.items()
        }

    @cached_property
    def brisque(self) -> Brisque:
        return Brisque.read(self.files["brisque"], self.files["brisque"].parent / BRISQUE_RANGE)

    @cached_property
    def niqe(self) -> Niqe:
        return Niqe.read(self.files["niqe"])

    @cached_property
    def autoencoder(self) -> Encoder:
        return Encoder.read(self.files["autoencoder"]).to(self.device)

    @torch.no_grad()
    def encode(self, panorama: np.ndarray) -> np.ndarray:
        """FAED's features."""
        return self.autoencoder.features(self._pixels(resize(panorama, self.autoencoder.height)))[0].cpu().numpy()

    @torch.no_grad()
    def embed(self, picture: np.ndarray) -> np.ndarray:
        """CLIP's unit vector. The picture is squeezed square, since CLIP's own crop would drop half of a panorama."""
        square = Image.fromarray(picture).resize(self._clip.network.visual.image_size, Image.Resampling.BICUBIC)
        pixels = self._clip.prepare(square)[None].to(self.device)
        return self._clip.network.encode_image(pixels, normalize=True)[0].cpu().numpy()

    def embed_text(self, text: str) -> np.ndarray:
        return _embed_texts(self._clip, [text])[0].cpu().numpy()

    @torch.no_grad()
    def qualities(self, picture: np.ndarray) -> dict[str, float]:
        """CLIP-IQA (Wang et al. 2023): how much likelier the first of two opposite prompts is, at full size."""
        clip, anchors = self._iqa
        pixels = clip.prepare.transforms[-1](self._pixels(picture) / 2 + 0.5)  # only the normalisation
        chances = (100 * anchors @ normalize(clip.network.visual(pixels))[0]).view(-1, 2).softmax(1)[:, 0]
        return dict(zip(QUALITIES, chances.tolist(), strict=True))

    @torch.no_grad()
    def classify(self, picture: np.ndarray) -> Tensor:
        """Inception's logits."""
        side = self._inception.pretrained_cfg["input_size"][-1]
        return self._inception(self._pixels(np.array(Image.fromarray(picture).resize((side, side)))))[0]

    @torch.no_grad()
    def lpips(self, picture: np.ndarray, truth: np.ndarray) -> float:
        return float(self._lpips(self._pixels(picture), self._pixels(truth)))

    def _pixels(self, picture: np.ndarray) -> Tensor:
        """[1, 3, H, W] in -1..1."""
        return torch.tensor(picture, device=self.device).movedim(-1, 0)[None] / 127.5 - 1

    @cached_property
    def _clip(self) -> Clip:
        return Clip.load(str(self.files["clip"]), self.device)

    @cached_property
    def _iqa(self) -> tuple[Clip, Tensor]:
        clip = Clip.load(str(self.files["clip-iqa"]), self.device)
        positions = clip.network.visual.attnpool.positional_embedding
        positions.data = torch.zeros_like(positions[:1])  # the method drops them, to take any size
        return clip, _embed_texts(clip, [prompt for pair in QUALITIES.values() for prompt in pair])

    @cached_property
    def _inception(self) -> Any:
        import timm

        with models.loading(self.files["inception"], "Inception v3"):
            return timm.create_model(f"local-dir:{self.files['inception']}", pretrained=True).eval().to(self.device)

    @cached_property
    def _lpips(self) -> Any:
        # The public class can only download its trunk from torchvision. The linear layers come with the library.
        from torchmetrics.functional.image.lpips import _LPIPS

        with models.loading(self.files["lpips"], "VGG-16"):
            network = _LPIPS(net="vgg", pnet_rand=True)
            weights = read_weights(self.files["lpips"] / "model.safetensors", "VGG-16")[0]
            trunk = {name: weights[f"features.{name.partition('.')[2]}"] for name in network.net.state_dict()}
            network.net.load_state_dict(trunk)
        return network.to(self.device)


@torch.no_grad()
def _embed_texts(clip: Clip, texts: list[str]) -> Tensor:
    return clip.network.encode_text(clip.tokenise(texts).to(clip.device), normalize=True)
