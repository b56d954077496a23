"""Samples for each step. Which they are depends on the step alone, never on the number of processes or on a restart."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from ..core.base.errors import InputError
from ..core.base.weights import read_weights
from .config import Config

Tensors = dict[str, Tensor]
Reader = Callable[[int], Tensors]  # the same sample for the same number; it runs in a worker process
TRIES = 50


@dataclass(frozen=True)
class Sample:
    tensors: Tensors
    seed: int  # for its noise
    file: Path | None  # where its prepared form is yet to be cached
    prepared: bool
    faults: list[str]  # of those that it stands in for


@dataclass
class Feed(Dataset):
    """Item (step, slot) of the batches."""

    config: Config
    readers: dict[str, Reader]
    cache: Path | None
    bad: set[tuple[str, int]] = field(default_factory=set)

    def __getitem__(self, place: tuple[int, int]) -> Sample | InputError:
        rng, faults = np.random.default_rng([self.config.run.seed, *place]), list[str]()
        phase = self.config.phase_at(place[0])[0]
        weights = phase.weights or dict.fromkeys(self.readers, 1.0)
        for _ in range(TRIES):
            source = list(weights)[rng.choice(len(weights), p=np.divide(list(weights.values()), sum(weights.values())))]
            index, seed = int(rng.integers(self.config.run.samples)), int(rng.integers(2**62))
            file = self.cache and self.cache / phase.loss / f"{list(self.readers).index(source)}-{index}.safetensors"
            if file and file.exists():
                try:
                    return Sample(
                        {n: v.clone() for n, v in read_weights(file, "a cached sample")[0].items()},
                        seed,
                        None,
                        True,
                        faults,
                    )
                except InputError as error:
                    faults.append(str(error))
            if (source, index) not in self.bad:
                try:
                    return Sample(self.readers[source](index), seed, file, False, faults)
                except InputError as error:
                    self.bad.add((source, index))
                    faults.append(str(error))
        # Returned, because a worker's exceptions come back wrapped in its traceback.
        return InputError(
            "data", f"{TRIES} samples in a row are unusable ({(faults or ['as noted'])[-1]})", "Mend them"
        )
