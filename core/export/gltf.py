"""Binary glTF files, and splats in one (KHR_gaussian_splatting)."""

import json
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.version import VERSION
from ..splat.axes import from_file, turned, whole_bands
from ..splat.splats import Splats, side_by_side, times
from ..splat.spz import to_bytes

AXES = "luf"  # glTF's: +x left, +y up, +z forward
SPLATTING = "KHR_gaussian_splatting"
POINTS, VERTICES, INDICES = 0, 34962, 34963
_COMPONENTS = {"uint8": 5121, "uint32": 5125, "float32": 5126}


class Gltf:
    """One scene, built up list by list. Every node is at its root."""

    def __init__(self, extension: str) -> None:
        self.lists: dict[str, list[Any]] = {"extensionsUsed": [extension]}
        self.pieces: list[bytes | memoryview] = []
        self.size = 0

    def add(self, kind: str, **entry: Any) -> int:
        self.lists.setdefault(kind, []).append(entry)
        return len(self.lists[kind]) - 1

    def store(self, data: bytes | memoryview, **view: Any) -> int:
        index = self.add("bufferViews", buffer=0, byteOffset=self.size, byteLength=len(data), **view)
        self.pieces += [data, bytes(-len(data) % 4)]
        self.size += len(data) + -len(data) % 4
        return index

    def array(self, values: np.ndarray, target: int = VERTICES, **accessor: Any) -> int:
        """[N] or [N, C]."""
        return self.add(
            "accessors",
            bufferView=self.store(np.ascontiguousarray(values).data.cast("B"), target=target),
            componentType=_COMPONENTS[values.dtype.name],
            count=len(values),
            type="SCALAR" if values.ndim == 1 else f"VEC{values.shape[1]}",
            **accessor,
        )

    def positions(self, points: np.ndarray) -> int:
        points = np.ascontiguousarray(points, np.float32)
        columns = points.T.copy()
        return self.array(points, min=columns.min(1).tolist(), max=columns.max(1).tolist())

    def write(self, path: Path) -> None:
        document = {
            "asset": {"version": "2.0", "generator": f"PanoRoam {VERSION}"},
            "scene": 0,
            "scenes": [{"nodes": list(range(len(self.lists["nodes"])))}],
            "buffers": [{"byteLength": self.size}],
            **self.lists,
        }
        text = json.dumps(document, separators=(",", ":"), allow_nan=False).encode()
        text += b" " * (-len(text) % 4)
        if (total := 28 + len(text) + self.size) >= 2**32:
            raise InputError("splats", "would make a .glb of over 4 GB", "Give --max-splats, or write a .ply")
        with path.open("wb") as file:
            file.write(struct.pack("<4sIII4s", b"glTF", 2, total, len(text), b"JSON") + text)
            file.writelines([struct.pack("<I4s", self.size, b"BIN"), *self.pieces])


def write_splat_glb(splats: Splats, path: Path) -> None:
    means, scales, quats, opacities, sh = turned(splats, from_file(AXES)).file_arrays()
    fields = {"ROTATION": times(quats, np.eye(4)[[1, 2, 3, 0]]), "SCALE": scales, "OPACITY": opacities}
    for index in range(1 + whole_bands(sh.shape[1] - 1)):
        degree = math.isqrt(index)
        fields[f"SH_DEGREE_{degree}_COEF_{index - degree**2}"] = sh[:, index]
    gltf = Gltf(SPLATTING)
    # Viewers without the extension show coloured points, and take their colours to be linear.
    rgba = side_by_side(to_bytes(255 * splats.colours.numpy().clip(0, 1) ** 2.2), to_bytes(255 * opacities))
    attributes = {"POSITION": gltf.positions(means), "COLOR_0": gltf.array(rgba, normalized=True)}
    attributes |= {f"{SPLATTING}:{name}": gltf.array(values) for name, values in fields.items()}
    extensions = {SPLATTING: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}}
    mesh = gltf.add("meshes", primitives=[{"attributes": attributes, "mode": POINTS, "extensions": extensions}])
    gltf.add("nodes", name="Splats", mesh=mesh)
    gltf.write(path)
