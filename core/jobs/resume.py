"""Finished stages of `scene`, `lift` and `grow`, kept until the result is written."""

import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from ..base import archive
from ..base.errors import InputError, Setback
from ..base.files import atomic, remove_empty
from ..base.notes import hearing_notes, logger
from ..base.store import fingerprint
from .report import Made, Stages, versions

UNFINISHED = "panoroam-unfinished"  # in the output folder
GENERATED = "panorama"  # the stage that outlives bad input, since mending that does not change it


class KeptStages(Stages):
    """A stage's file is named after the run's inputs, its own, and the very file of the stage before it."""

    def __init__(self, device: torch.device, out: Path) -> None:
        super().__init__(device)
        self.folder, self.saved = out / UNFINISHED, list[Path]()
        self.history = fingerprint(versions(), device.type)

    def depend_on(self, *inputs: Any) -> None:
        self.history = fingerprint(self.history, inputs)

    def kept(self, name: str, make: Callable[[], Made], shared: Any = None) -> Made:
        file = self.folder / f"{name}-{self.history}.npz"
        try:
            made, notes, cost, self.history = archive.load(file, shared)
        except archive.DAMAGED:
            pass
        else:
            logger.info(f"Resuming: the {name} stage is already done.")
            for note in notes:
                logger.warning(note)
            self.costs[name] = cost | {"resumed": True}
            return made
        notes = []
        with hearing_notes(lambda _, note: notes.append(note), logging.WARNING):
            made = super().kept(name, make)
        # Not a hash of the inputs: on a GPU, a stage that is made again can differ, and what followed it is then void.
        self.history = uuid.uuid4().hex
        with atomic(file) as (draft,):
            archive.save((made, notes, self.costs[name], self.history), draft, shared)
        if name != GENERATED:
            self.saved.append(file)
        return made

    @contextmanager
    def finishing(self, files: dict[str, Path], stale: Sequence[Path]) -> Iterator[dict[str, Path]]:
        """Drafts of the result, by name, which take the place of the stages and of the `stale` files."""
        with atomic(*files.values(), obsolete=[*stale, self.folder]) as drafts:
            yield dict(zip(files, drafts, strict=True))


@contextmanager
def resuming(out: str | Path, device: torch.device) -> Iterator[KeptStages]:
    """A run that finds its input bad leaves nothing. One that a disk, a server or a library fails keeps its stages."""
    stages = KeptStages(device, Path(out))
    try:
        yield stages
    except InputError as error:
        if not isinstance(error, Setback):
            for file in stages.saved:
                file.unlink(missing_ok=True)
            remove_empty([stages.folder])
        raise
