"""The splat type, and the border between the world frame and the frame of splat files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..base.errors import InputError

SH_DC = 0.28209479177387814  # the constant spherical harmonic
MOST_SPLATS = 100_000_000  # in a file that is read
LARGEST_VALUE = 1e12  # of a coordinate or a colour; near the end of float32, sums and squares overflow
LARGEST_SCALE = 5e8
BLOCK = 2**14  # splats that are converted at a time, so that the steps between stay in the cache
# From world to file, (x, y, z) to (z, -y, x): half a turn about (1, 0, 1). On quaternions, twice gives -1.
HALF_TURN = np.array([[0, 0, 1], [0, -1, 0], [1, 0, 0]], np.float32)
_HALF_TURN_QUATS = np.array([[0, -1, 0, -1], [1, 0, -1, 0], [0, 1, 0, -1], [1, 0, 1, 0]], np.float32) * 0.5**0.5


def require_readable(count: int, path: Path) -> None:
    if count > MOST_SPLATS:
        raise InputError(path, f"claims {count:,} splats", f"Crop or thin it to {MOST_SPLATS:,} or fewer")


@dataclass(frozen=True)
class Splats:
    """Gaussians in the world frame, with activated values."""

    means: Tensor  # [N, 3] metres
    scales: Tensor  # [N, 3] standard deviations, metres
    quats: Tensor  # [N, 4] wxyz, unit
    opacities: Tensor  # [N] 0..1
    colours: Tensor  # [N, 3] sRGB, 0..1
    # [N, K, 3] view-dependent colour from other tools, left in the file frame: kept for export, never drawn.
    harmonics: Tensor | None = None
    invented: Tensor | None = None  # [N] whether it is a guess at what the panorama did not show; None if unknown

    def __len__(self) -> int:
        return len(self.means)

    @classmethod
    def from_table(cls, table: Tensor) -> "Splats":
        means, scales, quats, opacities, colours = table.split([3, 3, 4, 1, 3], 1)
        return cls(means, scales, quats, opacities[:, 0], colours)

    @classmethod
    def join(cls, parts: Sequence["Splats"]) -> "Splats":
        """Parts with less view-dependent colour than the others get zeros."""
        bands = max(0 if part.harmonics is None else part.harmonics.shape[1] for part in parts)
        harmonics = torch.cat([part._bands(bands) for part in parts]) if bands else None
        flags = [part.invented for part in parts if part.invented is not None]
        joined = cls.from_table(torch.cat([part.table() for part in parts]))
        return replace(joined, harmonics=harmonics, invented=torch.cat(flags) if len(flags) == len(parts) else None)

    def _bands(self, count: int) -> Tensor:
        own = self.means.new_zeros(len(self), 0, 3) if self.harmonics is None else self.harmonics
        return torch.nn.functional.pad(own, (0, 0, 0, count - own.shape[1]))

    def where(self, kept: Tensor | slice) -> "Splats":
        return replace(self, **{name: field[kept] for name, field in vars(self).items() if field is not None})

    def blocks(self) -> Iterator["Splats"]:
        return (self.where(slice(start, start + BLOCK)) for start in range(0, len(self), BLOCK))

    def drawable(self) -> "Splats":
        """Less those with no rotation, or with a value that is absurd or not a number."""
        large = np.ascontiguousarray((self.quats.numpy() > 0.4) | (self.quats.numpy() < -0.4))
        kept = torch.from_numpy(large.view(np.uint32)[:, 0] > 0)  # a unit quaternion has a part of 0.5 or more
        signed = [field for field in (self.means, self.colours, self.harmonics) if field is not None]
        ranges = [(self.scales, 0, LARGEST_SCALE), (self.opacities, 0, 1)]
        for field, low, high in ranges + [(field, -LARGEST_VALUE, LARGEST_VALUE) for field in signed]:
            # Row by row is slow, and hardly any file needs it.
            if field.numel() and not low <= field.numpy().min() <= field.numpy().max() <= high:
                kept &= ((field >= low) & (field <= high)).reshape(len(self), -1).all(1)
        return self if kept.numpy().all() else self.where(kept)

    def tinted(self, subject: str | Path) -> "Splats":
        """With the invented ones drawn half way to magenta."""
        if self.invented is None:
            raise InputError(subject, "does not say which splats were invented", "Tint a scene that PanoRoam built")
        return replace(self, colours=self.colours.lerp(torch.tensor([1.0, 0, 1]), self.invented[:, None] / 2))

    def table(self) -> Tensor:
        """[N, 14]: the drawn fields side by side, so that one gather fetches a splat."""
        return torch.cat([self.means, self.scales, self.quats, self.opacities[:, None], self.colours], 1)

    @classmethod
    def from_file_frame(cls, *fields: Tensor | np.ndarray) -> "Splats":
        """Means, scales, quats, opacities and `sh` in right-down-forward, as in files and ComfyUI.

        `sh` is [N, K, 3], the constant band first.
        """
        means, scales, quats, opacities, sh = (np.asarray(field, np.float32) for field in fields)
        with np.errstate(all="ignore"):
            means, quats, colours = times(means, HALF_TURN), times(quats, _HALF_TURN_QUATS), packed(sh[:, 0])
            for block in np.split(quats, range(BLOCK, len(quats), BLOCK)):
                block /= np.sqrt(times(np.square(block), np.ones((4, 4))) + 1e-24)
        colours *= SH_DC
        colours += 0.5
        harmonics = torch.from_numpy(sh[:, 1:]) if sh.shape[1] > 1 else None
        return replace(cls(*map(torch.from_numpy, (means, scales, quats, opacities, colours))), harmonics=harmonics)

    def file_arrays(self) -> list[np.ndarray]:
        """The arguments of `from_file_frame`."""
        fields = self.means, self.scales, self.quats, self.opacities, self.colours
        means, scales, quats, opacities, colours = (field.float().numpy(force=True) for field in fields)
        sh = ((colours - 0.5) / SH_DC)[:, None]
        if self.harmonics is not None:
            sh = np.concatenate([sh, self.harmonics.float().numpy(force=True)], 1)
        return [times(means, HALF_TURN), scales, times(quats, _HALF_TURN_QUATS), opacities, sh]

    def to_file_frame(self) -> list[Tensor]:
        return list(map(torch.from_numpy, self.file_arrays()))


def times(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`matrix` times each row. On rows this short, torch takes ten times as long."""
    return rows @ np.ascontiguousarray(matrix.T, np.float32)


def _whole_rows(values: np.ndarray) -> np.ndarray:
    """[N, C] as [N, 1], with each row one lump of bytes, which numpy copies faster than value by value."""
    adjacent = values if values.strides[1] == values.itemsize else values.copy()
    return adjacent.view(f"V{values.shape[1] * values.itemsize}")


def packed(columns: np.ndarray) -> np.ndarray:
    """A copy of [N, C] columns of a wider table."""
    return _whole_rows(columns).copy().view(columns.dtype)


def side_by_side(*fields: np.ndarray) -> np.ndarray:
    """[N, bytes]: the rows of these [N, ...] arrays, joined."""
    parts = [_whole_rows(field.reshape(len(field), -1)) for field in fields if field.size]
    ends = np.cumsum([part.itemsize for part in parts])
    table = np.empty((len(parts[0]), ends[-1]), np.uint8)
    for part, end in zip(parts, ends, strict=True):
        table[:, end - part.itemsize : end].view(part.dtype)[:] = part
    return table


def rotation_columns(w: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """[3, 3, N]: the three axes of each quaternion, which need not be of unit length."""
    two = 2 / (w * w + x * x + y * y + z * z)
    x2, y2, z2 = x * two, y * two, z * two
    xx, yy, zz, xy, xz, yz, wx, wy, wz = x * x2, y * y2, z * z2, x * y2, x * z2, y * z2, w * x2, w * y2, w * z2
    entries = [1 - yy - zz, xy + wz, xz - wy, xy - wz, 1 - xx - zz, yz + wx, xz + wy, yz - wx, 1 - xx - yy]
    return torch.stack(entries).unflatten(0, (3, 3))
