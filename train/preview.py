"""Train OmniRoam's preview stage: a clip along a path, from a panorama or the clip before it."""

import torch

from .config import Config, Phase
from .feed import Tensors
from .video import VideoTrainer


class PreviewTrainer(VideoTrainer):
    name = stage = "preview"

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.readers = {name: clips.preview for name, clips in self.clips.items()}

    def prepare(self, sample: Tensors, phase: Phase) -> Tensors:
        return sample | {name: self.encode(sample[name]) for name in ("source", "target")}


if __name__ == "__main__":
    from .alone import main

    main(PreviewTrainer)
