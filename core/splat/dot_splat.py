"""The .splat file of the first web viewers: 32 bytes a splat, with no header and no view-dependent colour."""

from pathlib import Path

import numpy as np
import torch

from ..base.errors import InputError
from ..base.files import reading
from .splats import LARGEST_VALUE, SH_DC, Splats, require_readable
from .spz import to_bytes

RECORD = np.dtype([("mean", "<f4", 3), ("scale", "<f4", 3), ("rgba", "u1", 4), ("wxyz", "u1", 4)])
MAX_SCALE = 5e8  # as in a .ply; more would overflow when squared


def write_dot_splat(splats: Splats, path: Path) -> None:
    means, scales, quats, opacities, _ = (field.float().cpu() for field in splats.to_file_frame())
    rows = np.empty(len(means), RECORD)
    rows["mean"], rows["scale"], rows["wxyz"] = means.numpy(), scales.numpy(), to_bytes(128 * quats + 128)
    rows["rgba"] = to_bytes(255 * torch.cat([splats.colours.cpu(), opacities[:, None]], 1))
    # Viewers draw the file while it loads, so the splats that count for most go first.
    rows.take(np.argsort(-(scales.prod(1) * opacities).numpy())).tofile(path)


def read_dot_splat(path: Path) -> Splats:
    with reading(path, "a .splat file"):
        if not (size := path.stat().st_size) or size % RECORD.itemsize:
            raise InputError(path, f"has {size:,} bytes, which is not 32 for each splat", "Save or copy it again")
        require_readable(size // RECORD.itemsize, path)
        rows = np.fromfile(path, RECORD)
    means, scales, rgba, wxyz = (torch.from_numpy(rows[name].astype(np.float32)) for name in RECORD.names or ())
    drawn = ((means.abs() < LARGEST_VALUE) & (scales >= 0) & (scales < MAX_SCALE)).all(1) & (wxyz != 128).any(1)
    # With no header, nothing else tells another kind of file from this one.
    if drawn.float().mean() < 0.9:
        raise InputError(path, "does not hold splats of 32 bytes", "Give it the suffix of its real format")
    if not drawn.all():
        means, scales, rgba, wxyz = means[drawn], scales[drawn], rgba[drawn], wxyz[drawn]
    return Splats.from_file_frame(means, scales, wxyz - 128, rgba[:, 3] / 255, (rgba[:, None, :3] / 255 - 0.5) / SH_DC)
