"""The 3D Gaussian Splatting .ply file."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from numpy.lib.recfunctions import structured_to_unstructured

from ..base.errors import InputError
from ..base.files import reading
from .splats import Splats, packed, require_readable, side_by_side

_TYPES = {
    **dict.fromkeys(["char", "int8"], "i1"),
    **dict.fromkeys(["uchar", "uint8"], "u1"),
    **dict.fromkeys(["short", "int16"], "<i2"),
    **dict.fromkeys(["ushort", "uint16"], "<u2"),
    **dict.fromkeys(["int", "int32"], "<i4"),
    **dict.fromkeys(["uint", "uint32"], "<u4"),
    **dict.fromkeys(["float", "float32"], "<f4"),
    **dict.fromkeys(["double", "float64"], "<f8"),
}
_MARK = "comment panoroam: nx is 1 for invented splats"
_CURE = "Give an uncompressed, binary 3D Gaussian Splatting .ply"


def _names(extra_bands: int) -> list[str]:
    counts = {"f_dc": 3, "f_rest": 3 * extra_bands, "opacity": 0, "scale": 3, "rot": 4}
    groups = ([name] if name == "opacity" else [f"{name}_{i}" for i in range(count)] for name, count in counts.items())
    return ["x", "y", "z", *(name for group in groups for name in group)]


def write_ply(splats: Splats, path: Path, pad: bool = False) -> None:
    """With `pad`, each splat has all three bands of view-dependent colour and so 248 bytes, as some tools demand."""
    bands = 0 if splats.harmonics is None else splats.harmonics.shape[1]
    names, marked = _names(15 if pad else bands), splats.invented is not None
    names[3:3] = "nx", "ny", "nz"
    header = ["ply", "format binary_little_endian 1.0", *[_MARK] * marked, f"element vertex {len(splats)}"]
    header += [*(f"property float {name}" for name in names), "end_header\n"]
    with path.open("wb") as file:
        file.write("\n".join(header).encode())
        file.writelines(_records(block, 15 if pad else bands).data for block in splats.blocks())


def _records(splats: Splats, bands: int) -> np.ndarray:
    means, scales, quats, opacities, sh = splats.file_arrays()
    normals, rest = np.zeros_like(means), np.zeros((len(splats), 3, bands), np.float32)
    if splats.invented is not None:  # viewers ignore the normals, and some would trip on one more property
        normals[:, 0] = splats.invented.numpy(force=True)
    rest[..., : sh.shape[1] - 1] = sh[:, 1 : bands + 1].swapaxes(1, 2)
    opacities, logs = opacities.clip(1e-6, 1 - 1e-6), np.log(scales.clip(1e-20, np.inf))
    return side_by_side(means, normals, sh[:, 0], rest, np.log(opacities / (1 - opacities)), logs, quats)


def read_ply(path: Path) -> Splats:
    """Properties may come in any order. Splats that are not finite are left out, since no viewer draws them."""
    with reading(path, "a splat .ply"), path.open("rb") as file:
        count, layout, marked = _read_header(file, path)
        present = set(layout.names or ())
        bands = sum(name.startswith("f_rest_") for name in present) // 3
        if missing := [name for name in _names(bands) if name not in present]:
            raise InputError(path, f"has no {missing[0]}, so it holds a mesh or points and not splats", _CURE)
        if count * layout.itemsize > path.stat().st_size - file.tell():
            raise InputError(path, f"ends before its {count:,} splats do", "Save or copy it again")
        require_readable(count, path)
        rows = np.fromfile(file, layout, count)

    with np.errstate(all="ignore"):
        splats = _splats(rows, bands)
    if marked and "nx" in present:
        splats = replace(splats, invented=torch.from_numpy(rows["nx"] > 0.5))
    if not len(splats := splats.drawable()):
        raise InputError(path, "holds no splat that can be drawn", "Export it again")
    return splats


def _splats(rows: np.ndarray, bands: int) -> Splats:
    def columns(names: list[str]) -> np.ndarray:
        """Neighbours in the file, as they usually are, need no copy."""
        values = structured_to_unstructured(rows[names], np.float32)
        return values if values.flags.aligned and values.strides[1] == 4 else values.copy()

    names = _names(bands)
    means, constant, logits, logs, quats = map(columns, (names[:3], names[3:6], ["opacity"], names[-7:-4], names[-4:]))
    opacities = torch.from_numpy(logits[:, 0].copy()).clamp_(-30, 30).sigmoid_()  # a logit may be infinite
    scales = packed(logs)
    np.exp(scales.clip(-46, 46, out=scales), out=scales)
    splats = Splats.from_file_frame(means, scales, quats, opacities, constant[:, None])
    return replace(splats, harmonics=torch.from_numpy(columns(names[6:-8])).view(-1, 3, bands).mT) if bands else splats


def _read_header(file: BinaryIO, path: Path) -> tuple[int, np.dtype, bool]:
    """The number of vertices, the layout of one, and whether they are marked as seen or invented."""
    if file.readline(8).strip() != b"ply":
        raise InputError(path, "is not a .ply file", _CURE)
    elements: list[tuple[str, int]] = []
    fields, marked = [], False
    for line in islice(iter(lambda: file.readline(1000), b""), 1000):
        match line.decode("latin-1").split():
            case ["format", encoding, _] if encoding != "binary_little_endian":
                raise InputError(path, f"is stored as {encoding}", _CURE)
            case words if words == _MARK.split():
                marked = True
            case ["element", name, count] if count.isdecimal():
                elements.append((name, int(count)))
            case ["property", kind, *_, name] if len(elements) == 1:
                if kind not in _TYPES:
                    raise InputError(path, f"has a property of type {kind}", _CURE)
                fields.append((name, _TYPES[kind]))
            case ["end_header"] if elements and elements[0][0] == "vertex":
                return elements[0][1], np.dtype(fields), marked
    raise InputError(path, "has no header that starts with plain vertices", _CURE)
