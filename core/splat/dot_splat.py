"""The .splat file of the first web viewers: 32 bytes a splat, with no header and no view-dependent colour."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..base.errors import InputError
from ..base.files import reading
from .splats import BLOCK, SH_DC, Splats, packed, require_readable, side_by_side
from .spz import from_bytes, to_bytes

RECORD = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgb", "u1", 3), ("alpha", "u1"), ("wxyz", "u1", 4)])


def write_dot_splat(splats: Splats, path: Path) -> None:
    rows, sizes = np.empty((len(splats), RECORD.itemsize), np.uint8), np.empty(len(splats), "<f4")
    for index, block in enumerate(replace(splats, harmonics=None).blocks()):
        (means, scales, quats, opacities, _), at = block.file_arrays(), slice(index * BLOCK, (index + 1) * BLOCK)
        colours, alphas, wxyz = map(to_bytes, (255 * block.colours.cpu(), 255 * opacities, 128 * quats + 128))
        rows[at] = side_by_side(means, scales, colours, alphas, wxyz)
        sizes[at] = scales[:, 0] * scales[:, 1] * scales[:, 2] * opacities
    # Viewers draw the file while it loads, so the splats that count for most go first.
    # A float's bits sort as it does, and numpy sorts 16 at a time by radix, which is four times as fast.
    order = np.lexsort((~sizes.view("<u2")).reshape(-1, 2).T)
    with path.open("wb") as file:
        file.writelines(rows.take(order[start : start + BLOCK], 0).data for start in range(0, len(order), BLOCK))


def read_dot_splat(path: Path) -> Splats:
    with reading(path, "a .splat file"):
        if not (size := path.stat().st_size) or size % RECORD.itemsize:
            raise InputError(path, f"has {size:,} bytes, which is not 32 for each splat", "Save or copy it again")
        require_readable(size // RECORD.itemsize, path)
        rows = np.fromfile(path, RECORD)
    wxyz, opacities = from_bytes(packed(rows["wxyz"]), 128, 128), from_bytes(rows["alpha"], 0, 255)
    sh = from_bytes(packed(rows["rgb"]), 127.5, 255 * SH_DC)[:, None]
    splats = Splats.from_file_frame(rows["mean"], packed(rows["scale"]), wxyz, opacities, sh).drawable()
    # With no header, nothing else tells another kind of file from this one.
    if len(splats) < 0.9 * len(rows):
        raise InputError(path, "does not hold splats of 32 bytes", "Give it the suffix of its real format")
    return splats
