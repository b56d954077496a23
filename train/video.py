"""What the three video trainers share."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core.base import models
from ..core.base.device import half_precision
from ..core.base.errors import InputError
from ..core.base.settings import MAX_SPEED, NEGATIVE_PROMPT, SAMPLER_PRESETS, Limited, Stage, limited
from ..core.omniroam import pixels, text
from ..core.omniroam.checkpoint import read_base, write_checkpoint
from ..core.omniroam.codec import Codec
from ..core.omniroam.model import Model, full_context
from ..core.omniroam.network import Conditions, Network, Text
from ..core.omniroam.preview import sample
from ..core.omniroam.solver import as_trained, noise, schedule
from ..core.omniroam.spec import Spec
from .config import Config, table
from .data.clips import Clips
from .feed import Tensors
from .loop import Trainer, choose, draw
from .start import at_rest, from_scratch, ready_to_copy

LEVELS = 1000
EXTRAS = "projector", "cam_traj_encoder", "global_context_encoder", "speed_token"


@dataclass(frozen=True)
class VideoModel(Limited):
    """The table [model]. Files are relative to the data folder."""

    base: str = ""  # a checkpoint, or `wan`; with none, `sizes` are trained from scratch
    vae: str = ""
    prompts: str = ""  # a folder of cached prompts, in place of the user's
    sizes: dict[str, int] = field(default_factory=dict)
    caption: str = "A panoramic video."
    negative_share: float = limited(
        0.0, 0, 1
    )  # of samples, faded and given the negative prompt; for a model from scratch
    bell: bool = True  # weigh middling noise most; but a model from scratch learns its conditions at high noise
    both_ways: bool = False  # also walk each walk backwards
    preview_width: int = limited(960, 16, 2880)  # refine's sources are degraded to it
    preview: str = ""  # a preview model whose clips are refine's sources, in place of degraded true ones
    segments: int = limited(0, 0, int(MAX_SPEED))  # refine learns only to slow a clip so many times; 0 means any
    temperature: float = limited(1.0, 0.1, 1)  # the share of the data's scatter that its samples have
    # Of the distribution matching phase:
    critic_share: float = limited(0.4, 0, 100)  # of the rate
    critic_steps: int = limited(10, 1, 100)  # for each of the previewer's
    guidance: float = limited(4.0, 1, 20)  # the teacher's
    average: float = limited(0.99, 0, 1)
    average_from: int = limited(200, 0, 10**6)


def training_levels() -> tuple[Tensor, Tensor]:
    """The noise levels, and the loss's weight at each: a bell about the middle, with a mean of 1."""
    sigmas = schedule(LEVELS, SAMPLER_PRESETS["paper"].shift)[:-1]
    bell = torch.exp(-2 * (sigmas - 0.5) ** 2)
    return sigmas, (bell - bell.min()) / (bell - bell.min()).mean()


def learns(name: str) -> bool:
    """Whether a weight is trained when the network starts from Wan."""
    return any(part in name for part in (*EXTRAS, "self_attn"))


def add_noise(clean: Tensor, fresh: Tensor, sigma: Tensor) -> Tensor:
    return torch.lerp(clean, fresh, sigma.to(clean).view(-1, 1, 1, 1, 1))


def as_pixels(frames: Tensor) -> Tensor:
    """[frames, H, W, 3] bytes to the codec's form."""
    return frames.movedim(-1, 1) / 127.5 - 1


class VideoTrainer(Trainer):
    stage: Stage
    network: Network

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.options = options = table(VideoModel, config.model, config.path)
        self.codec = Codec.read(
            models.locate("vae", options.vae and config.root / options.vae), device, half_precision(device)
        )
        self.network = self.start_network()
        self.network.checkpointing, spec = config.machine.checkpointing, self.network.spec
        self.model = Model(spec, None, device, torch.float32, lambda memory: nullcontext(self.network))
        self.clips = {
            name: Clips.of(root, spec.frames, spec.width, options.both_ways) for name, root in config.sources.items()
        }
        cache = config.root / options.prompts if options.prompts else models.cache_folder() / "prompts"
        found = text.embed_with_files([options.caption, NEGATIVE_PROMPT], cache, device)
        self.contexts = [full_context(context, spec).to(device, torch.float32) for context in found]
        walks = [clips.stamps() for clips in self.clips.values()]
        self.identity = self.codec.identity, walks, spec.frames, spec.width, options.both_ways, options.preview_width

    def start_network(self) -> Network:
        """Wan's own layers from the base, with only self-attention left to learn; and what OmniRoam adds, at rest."""
        options = self.options
        path = models.locate("wan") if options.base == "wan" else self.config.root / options.base
        spec, weights = read_base(path) if options.base else (Spec(self.stage), {})
        spec = replace(spec, stage=self.stage, global_context=self.stage == "refine").resized(
            options.sizes, self.config.path
        )
        network = Network(spec)
        if not options.base:
            from_scratch(network)
            if self.stage == "refine":
                ready_to_copy(network)
            return network
        for name, value in network.named_parameters():
            if name in weights and weights[name].shape == value.shape:
                value.data.copy_(weights[name])
            elif any(extra in name for extra in EXTRAS):
                at_rest(name, value)
            else:
                raise InputError(
                    path, f"has no {name} of shape {list(value.shape)}", "Give Wan 2.1 T2V, or a model of ours"
                )
            value.requires_grad_(learns(name))
        return network

    def encode(self, frames: Tensor) -> Tensor:
        """[channels, F, h, w] of a clip's bytes, or of a still's."""
        if len(frames) == 1:
            return self.codec.encode_still(as_pixels(frames)[0], self.network.spec.frames)[0]
        return self.codec.encode(map(as_pixels, frames.split(21)))[0]

    def conditions(self, batch: Tensors) -> Conditions:
        return Conditions(batch.get("camera"), batch.get("speed"), batch.get("scene"))

    def flow(self, network: Network, x: Tensor, sigma: Tensor, batch: Tensors, texts: list[Text]) -> list[Tensor]:
        both = torch.cat([x, batch["source"]], 2)
        flows = network.predict(both, as_trained(1000 * sigma), texts, self.conditions(batch), wanted=x.shape[2])
        return [flow.float() for flow in flows]

    def forward(self, batch: Tensors, randoms: list[torch.Generator], step: int) -> dict[str, Tensor]:
        sigma, weight = (values[level] for level in [choose(randoms, LEVELS)] for values in training_levels())
        negative = (choose(randoms, LEVELS) < LEVELS * self.options.negative_share).to(self.device)
        clean = batch["target"] * (1 - 0.05 * negative.view(-1, 1, 1, 1, 1))
        fresh, losses = draw(randoms, clean), {}
        texts = [self.network.read(torch.cat(self.contexts)[negative.long()])]
        if self.options.temperature < 1:  # from pure noise the network gives its mean, and targets are drawn towards it
            start = draw(randoms, clean)
            mean = start - self.flow(self.network, start, torch.ones_like(sigma), batch, texts)[0]
            losses["mean"] = (mean - clean).square().mean()
            clean = torch.lerp(mean.detach(), clean, self.options.temperature)
        (flow,) = self.flow(self.network, add_noise(clean, fresh, sigma), sigma, batch, texts)
        errors = (flow - (fresh - clean)).square().flatten(1).mean(1)
        return losses | {"flow": (errors * weight.to(self.device) if self.options.bell else errors).mean()}

    def picture(self, sample_: Tensors) -> np.ndarray:
        batch = {name: value[None] for name, value in sample_.items()}
        start, settings = next(noise(0, batch["source"].shape)), SAMPLER_PRESETS["draft"].override(guidance=1)
        *_, last = sample(
            self.model, self.network, start, batch["source"], self.contexts, self.conditions(batch), settings
        )
        return self.strips(last.latents, batch["target"])

    def strips(self, *clips: Tensor) -> np.ndarray:
        """Five frames of each, one clip above the other."""
        videos = (
            np.concatenate([pixels.to_bytes(part) for part in self.codec.decode([z.float()], True)]) for z in clips
        )
        return np.vstack([np.hstack(list(video[:: (len(video) - 1) // 4])) for video in videos])

    def export(self, folder: Path) -> Path:
        write_checkpoint(self.network, path := folder / f"{self.name}.safetensors")
        return path
