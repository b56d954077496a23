"""The splat type, and the border between the world frame and the frame of splat files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from ..base.errors import InputError

SH_DC = 0.28209479177387814  # the constant spherical harmonic
MOST_SPLATS = 100_000_000  # in a file that is read
LARGEST_VALUE = 1e12  # of a coordinate or a colour; near the end of float32, sums and squares overflow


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

    def where(self, kept: Tensor) -> "Splats":
        return replace(self, **{name: field[kept] for name, field in vars(self).items() if field is not None})

    def tinted(self, subject: str | Path) -> "Splats":
        """With the invented ones drawn half way to magenta."""
        if self.invented is None:
            raise InputError(subject, "does not say which splats were invented", "Tint a scene that PanoRoam built")
        return replace(self, colours=self.colours.lerp(torch.tensor([1.0, 0, 1]), self.invented[:, None] / 2))

    def table(self) -> Tensor:
        """[N, 14]: the drawn fields side by side, so that one gather fetches a splat."""
        return torch.cat([self.means, self.scales, self.quats, self.opacities[:, None], self.colours], 1)

    @classmethod
    def from_file_frame(cls, means: Tensor, scales: Tensor, quats: Tensor, opacities: Tensor, sh: Tensor) -> "Splats":
        """From right-down-forward, as in files and ComfyUI; `sh` is [N, K, 3], the constant band first."""
        harmonics = sh[:, 1:] if sh.shape[1] > 1 else None
        quats = torch.nn.functional.normalize(quats, dim=1)
        return cls(means, scales, quats, opacities, 0.5 + SH_DC * sh[:, 0], harmonics)._half_turn()

    def to_file_frame(self) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        """The arguments of `from_file_frame`."""
        turned, sh = self._half_turn(), ((self.colours - 0.5) / SH_DC)[:, None]
        if self.harmonics is not None:
            sh = torch.cat([sh, self.harmonics], 1)
        return turned.means, self.scales, turned.quats, self.opacities, sh

    def _half_turn(self) -> "Splats":
        """(x, y, z) to (z, -y, x): half a turn about (1, 0, 1), and so its own inverse."""
        w, x, y, z = self.quats.unbind(1)
        quats = torch.stack([-x - z, w - y, x - z, w + y], 1) * 0.5**0.5
        return replace(self, means=self.means.flip(1) * self.means.new_tensor([1, -1, 1]), quats=quats)


def rotation_columns(w: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    """[3, 3, N]: the three axes of each quaternion, which need not be of unit length."""
    two = 2 / (w * w + x * x + y * y + z * z)
    x2, y2, z2 = x * two, y * two, z * two
    xx, yy, zz, xy, xz, yz, wx, wy, wz = x * x2, y * y2, z * z2, x * y2, x * z2, y * z2, w * x2, w * y2, w * z2
    entries = [1 - yy - zz, xy + wz, xz - wy, xy - wz, 1 - xx - zz, yz + wx, xz + wy, yz - wx, 1 - xx - yy]
    return torch.stack(entries).unflatten(0, (3, 3))
