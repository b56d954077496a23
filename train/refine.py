"""Train OmniRoam's refine stage: a slow, large clip from a window of a fast, small one."""

import torch

from ..core.omniroam import pixels
from ..core.omniroam.refine import global_context
from .config import Config, Phase
from .feed import Tensors
from .video import VideoTrainer, as_pixels


class RefineTrainer(VideoTrainer):
    name = stage = "refine"

    def __init__(self, config: Config, device: torch.device) -> None:
        super().__init__(config, device)
        self.readers = {name: clips.refine for name, clips in self.clips.items()}

    def prepare(self, sample: Tensors, phase: Phase) -> Tensors:
        small = self.options.preview_width // 2, self.options.preview_width
        whole = self.codec.encode(
            pixels.degrade(as_pixels(part.to(self.device)), *small) for part in sample["source"].split(21)
        )
        source = whole[0] * sample["mask"][:, None, None]
        return {"source": source, "scene": global_context(whole)[0], "target": self.encode(sample["target"])}


if __name__ == "__main__":
    from .alone import main

    main(RefineTrainer)
