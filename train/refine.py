"""Train OmniRoam's refine stage: a slow, large clip from a window of a fast, small one."""

from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

from ..core.base.device import half_precision
from ..core.base.settings import SamplerSettings
from ..core.base.store import fingerprint
from ..core.omniroam import pixels, preview
from ..core.omniroam.checkpoint import read_checkpoint, require_stage
from ..core.omniroam.model import Model, load_model
from ..core.omniroam.network import Conditions
from ..core.omniroam.refine import global_context
from ..core.omniroam.solver import noise
from .config import Config, Phase
from .feed import Tensors
from .video import VideoTrainer, as_pixels


class RefineTrainer(VideoTrainer):
    name = stage = "refine"

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        segments = self.options.segments
        self.readers = {name: partial(clips.refine, segments=segments) for name, clips in self.clips.items()}
        if segments:
            self.identity = self.identity, segments
        self.previewer = None
        if self.options.preview:
            checkpoint = read_checkpoint(config.root / self.options.preview)
            require_stage(checkpoint.spec, "preview", checkpoint.path)
            self.previewer = load_model(checkpoint, device, half_precision(device))
            self.identity = self.identity, self.previewer.identity

    def prepare(self, sample: Tensors, phase: Phase) -> Tensors:
        small = self.options.preview_width // 2, self.options.preview_width
        degraded = (pixels.degrade(as_pixels(part.to(self.device)), *small) for part in sample["source"].split(21))
        whole = self.codec.encode(self._previewed(self.previewer, sample) if self.previewer else degraded)
        source = whole[0] * sample["mask"][:, None, None]
        return {"source": source, "scene": global_context(whole)[0], "target": self.encode(sample["target"])}

    def _previewed(self, model: Model, given: Tensors) -> Iterator[Tensor]:
        """The preview model's attempt at the source, enlarged. Refine then learns to mend that model's own faults."""
        spec, first = model.spec, as_pixels(given["source"][:1])
        still = self.codec.encode_still(pixels.fit(first, spec.width // 2, spec.width)[0], spec.frames)
        start = next(noise(int(fingerprint(first)[:15], 16), still.shape))
        conditions, settings = Conditions(given["camera"][None], given["speed"][None]), SamplerSettings(8, guidance=1)
        with model.running(0) as network:
            *_, last = preview.sample(model, network, start, still, self.contexts, conditions, settings)
        yield pixels.resize(torch.cat(list(self.codec.decode([last.latents], True))), *first.shape[2:])


if __name__ == "__main__":
    from .alone import main

    main(RefineTrainer)
