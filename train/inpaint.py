"""Train RoamScene3D's motion adapter: LoRA on the inpainting UNet, and the motion encoder (eq. 11)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn.functional import interpolate, mse_loss

from ..core.base import models
from ..core.base.files import atomic
from ..core.base.progress import silent
from ..core.base.settings import Limited, PaintSettings, limited
from ..core.base.store import fingerprint_weights
from ..core.inpaint.motion import RANK, MotionPainter, MotionUNet, load_pipeline
from .config import Config, Phase, table
from .data.pairs import Faces
from .feed import Tensors
from .loop import Trainer, choose, draw


@dataclass(frozen=True)
class InpaintModel(Limited):
    """The table [model]."""

    base: str = ""  # a pipeline's folder, in place of the default inpainter
    caption: str = ""
    rank: int = limited(RANK, 1, 256)
    teacher_weight: float = limited(0.1, 0, 100)  # the paper's second lambda over its first, which it does not give
    temperature: float = limited(1.0, 0.1, 1)  # the sampler's noise over training's; less gives less varied fills


class InpaintTrainer(Trainer):
    name, losses = "inpaint", ("noise",)

    def __init__(self, config: Config, device: torch.device) -> None:
        from diffusers import DDPMScheduler

        super().__init__(config, device)
        self.options = table(InpaintModel, config.model, config.path)
        source = models.locate("inpainter", self.options.base and config.root / self.options.base)
        self.pipeline = pipeline = load_pipeline(str(source), torch.float32).to(device)
        self.noiser = DDPMScheduler.from_config(pipeline.scheduler.config)
        self.network = self.adapt()
        if config.machine.checkpointing:
            pipeline.unet.enable_gradient_checkpointing()
        self.painter = MotionPainter(pipeline, self.network, PaintSettings(), silent)
        with torch.no_grad():
            self.context = pipeline.encode_prompt(self.options.caption, device, 1, False)[0]
        faces = {name: Faces.of(root, self.painter.size) for name, root in config.sources.items()}
        self.readers = dict(faces)
        weights = [fingerprint_weights(part.state_dict()) for part in (pipeline.vae, pipeline.unet)]
        self.identity = weights, [found.stamps() for found in faces.values()]

    def adapt(self) -> MotionUNet:
        return MotionUNet(self.pipeline.unet, self.options.rank)

    def prepare(self, sample: Tensors, phase: Phase) -> Tensors:
        vae, mask = self.pipeline.vae, sample["mask"].to(self.device)
        target, cast = (sample[name].to(self.device).movedim(-1, 0) / 127.5 - 1 for name in ("target", "cast"))
        clean, known = vae.encode(torch.stack([target, cast * ~mask])).latent_dist.mode() * vae.config.scaling_factor
        small = interpolate(mask[None, None].float(), clean.shape[1:])[0]
        return {"clean": clean, "given": torch.cat([small, known]), "motion": sample["motion"], "mask": mask}

    def forward(self, batch: Tensors, randoms: list[torch.Generator], step: int) -> dict[str, Tensor]:
        unet, clean = self.network.unet, batch["clean"]
        fresh = draw(randoms, clean) / self.options.temperature
        times = choose(randoms, self.noiser.config.num_train_timesteps).to(self.device)
        inputs = torch.cat([self.noiser.add_noise(clean, fresh, times), batch["given"]], 1)
        goal = (
            fresh if self.noiser.config.prediction_type == "epsilon" else self.noiser.get_velocity(clean, fresh, times)
        )
        context, losses = self.context.expand(len(clean), -1, -1), {}
        if self.options.teacher_weight:
            with torch.no_grad():
                unet.disable_adapters()
                taught = unet(inputs, times, context).sample.float()
                unet.enable_adapters()
        found = unet(inputs, times, context + self._moved(batch["motion"], randoms)).sample.float()
        if self.options.teacher_weight:
            losses["teacher"] = self.options.teacher_weight * mse_loss(found, taught)
        return losses | {"noise": mse_loss(found, goal)}

    def _moved(self, motions: Tensor, randoms: list[torch.Generator]) -> Tensor:
        """One at a time, so that each sample's dropout is its own, however the batch is shared out."""
        moved = []
        for motion, seed in zip(motions, choose(randoms, 2**62), strict=True):
            torch.manual_seed(int(seed))
            moved.append(self.network(motion[None]))
        return torch.cat(moved)

    def picture(self, sample: Tensors) -> np.ndarray:
        """The true face, and beside it the model's."""
        vae, mask = self.pipeline.vae, sample["mask"].numpy()
        truth = vae.decode(sample["clean"][None].to(self.device) / vae.config.scaling_factor).sample.float()
        face = (truth.clamp(-1, 1).movedim(1, -1).cpu().numpy() * 127.5 + 127.5).astype(np.uint8)
        self.network.eval()
        painted = self.painter(face, mask[None], [self.options.caption], sample["motion"][None].numpy())
        self.network.train()
        return np.hstack([face[0], np.where(mask[..., None], painted[0], face[0])])

    def export(self, folder: Path) -> Path:
        with atomic(path := folder / f"{self.name}.safetensors") as (draft,):
            save_file(self.network.adapter(), draft)
        return path


if __name__ == "__main__":
    from .alone import main

    main(InpaintTrainer)
