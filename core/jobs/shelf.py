"""The models of a scene: each is loaded when its stage asks for it, and freed when the stage drops it."""

import gc
import glob
import os
import re
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

import torch

from ..base import hub, models
from ..base.errors import InputError
from ..base.notes import logger
from ..base.progress import Progress, silent
from ..base.settings import PaintSettings, PanoSettings
from ..depth.model import DepthModel, HubDepth
from ..graph.describe import Describer
from ..graph.describers import LocalDescriber, ServerDescriber
from ..graph.locate import Labeller, Segmenter
from ..graph.models import Clip, Sam
from ..inpaint.faces import Painter
from ..inpaint.motion import MotionPainter
from ..inpaint.upscale import Upscaler, load_upscaler
from ..panorama.generate import KLEIN, Generator

NONE = "none"  # in place of a LoRA, or of the depth model where it is optional
OPEN_CLIP_WEIGHTS = "open_clip_model.safetensors", "open_clip_pytorch_model.bin"
HUB_ID = re.compile(r"(\w[\w.-]*/[\w.-]+)(?:/(.+))?")  # owner/name, and for a single file its place


@dataclass
class Shelf:
    device: torch.device
    chosen: dict[str, str | Path] = field(default_factory=dict)  # by name in the registry, or "adapter"
    progress: Progress = silent
    used: dict[str, str] = field(default_factory=dict)  # for the report

    def check(self, *names: str) -> None:
        """Before long work. Only the depth model, which is small and freely licensed, is fetched unasked."""
        for name in self.chosen.keys() & {*names, "adapter", "lora"}:
            if self.chosen[name] != NONE and not Path(source := self._resolve(name)).exists():
                with _fetching(source):
                    if not hub.cached(source):
                        hub.sizes(source, [])  # only to hear whether it is there
        names = tuple(name for name in dict.fromkeys(names) if name not in self.chosen)
        models.require(*(name for name in names if name != "depth"))
        if "depth" in names and not models.find("depth"):
            model = models.MODELS["depth"]
            logger.info(f"Fetching the depth model, {model.repository} ({model.size}, {model.terms}).")
            try:
                models.fetch("depth")
            except InputError as error:
                cure = f"Run `panoroam models fetch depth` when online; or put {models.by_hand('depth')}; "
                cure += "or add --depth FILE, or --depth ground (with the motion fill, also --depth-model none)"
                raise InputError("depth model", error.args[1], cure) from error

    def clear(self) -> None:
        """Give back the memory of models that have been dropped; some refer to themselves."""
        gc.collect()
        torch.cuda.empty_cache()

    def depth(self) -> DepthModel:
        return HubDepth.load(self._source("depth"), self.device)

    def describer(self, server: bool) -> Describer:
        if not server:
            return LocalDescriber.load(self._source("vlm"), self.device, self.progress)
        describer = ServerDescriber.from_environment(self.progress)
        self.used["vlm"] = f"{describer.model}, on a server"
        return describer

    def segmenter(self) -> Segmenter:
        return Sam.load(self._source("segmenter"), self.device)

    def labeller(self) -> Labeller:
        return Clip.load(self._source("labeller"), self.device)

    def painter(self, settings: PaintSettings, tick: Progress) -> Painter:
        adapter = Path(self._source("adapter")) if "adapter" in self.chosen else None
        return MotionPainter.load(self._source("inpainter"), adapter, settings, self.device, tick)

    def upscaler(self) -> Upscaler:
        return load_upscaler(Path(self._source("upscaler")), self.device)

    def generator(self, settings: PanoSettings) -> Generator:
        """The outpainting LoRA is for FLUX.2 klein, so any other pipeline runs without it."""
        pipeline = Generator.load_pipeline(source := self._source("generator"), self.device)
        outpaints = "lora" not in self.chosen and type(pipeline).__name__ == KLEIN
        lora = Path(self._source("lora")) if outpaints or self.chosen.get("lora", NONE) != NONE else None
        outpaints |= bool(lora and "outpaint" in lora.name.lower())
        return Generator(pipeline, source, outpaints, settings, self.progress).ready(lora, self.device)

    def _source(self, name: str) -> str:
        if name not in self.chosen:
            self.used[name] = models.MODELS[name].repository
            return str(models.locate(name))
        given = Path(self.chosen[name])
        self.used[name] = given.name if given.exists() else given.as_posix()
        return self._resolve(name)

    def _resolve(self, name: str) -> str:
        """A path, or the hub id of a folder that transformers or diffusers will download."""
        given, single = Path(self.chosen[name]), name == "adapter" or bool(models.MODELS[name].file)
        if given.is_file() if single else given.is_dir():
            return os.fspath(given.absolute())
        match = HUB_ID.fullmatch(given.as_posix())
        if not match or bool(match[2]) != single or Path(given.parts[0]).exists():
            forms = "a file, or OWNER/NAME/FILE on the hub" if single else "a folder, or OWNER/NAME on the hub"
            raise InputError(given, f"no such {'file' if single else 'folder'}", f"Give the {name} model as {forms}")
        repository, file = match[1], match[2]
        if file:
            with _fetching(repository, file):
                return os.fspath(hub.cached(repository, file) or hub.download(repository, [glob.escape(file)]) / file)
        return _open_clip_folder(repository) if name == "labeller" else repository


def _fetching(repository: str, files: str = "its files") -> AbstractContextManager[None]:
    offline = f"download {files} from huggingface.co/{repository} into any folder, and give that path"
    return models.fetching(repository, f"Check the name and try again; or {offline}")


def _open_clip_folder(repository: str) -> str:
    """Given an id, open_clip has transformers ask for a config.json, which its models lack; that fails on mirrors."""
    try:
        with _fetching(repository):
            weights = min(hub.sizes(repository, OPEN_CLIP_WEIGHTS) or OPEN_CLIP_WEIGHTS)  # of both, the safetensors
            return os.fspath(hub.download(repository, ["*.json", "*.txt", "*.model", weights]))
    except InputError:
        folder = hub.cached(repository)
        if folder and any((folder / name).exists() for name in OPEN_CLIP_WEIGHTS):
            return os.fspath(folder)
        raise
