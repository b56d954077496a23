"""Splat files as a script would handle them: a library, and the conversions that no reader or writer can leave out.

They know one layout, turn no axes, check nothing, and write in place.
"""

import numpy as np
import pygltflib as gltf
from plyfile import PlyData, PlyElement

from panoroam.core.splat.dot_splat import RECORD
from panoroam.core.splat.splats import SH_DC

COLOURS, SCALES, QUATS = ([f"{name}_{i}" for i in range(n)] for name, n in (("f_dc", 3), ("scale", 3), ("rot", 4)))


def unit(quats):
    return quats / np.linalg.norm(quats, axis=1, keepdims=True)


def to_bytes(values):
    return values.round().clip(0, 255).astype(np.uint8)


def read_ply(file):
    rows = PlyData.read(file)["vertex"].data
    means, logs, quats, constant = (np.stack([rows[n] for n in names], 1) for names in ("xyz", SCALES, QUATS, COLOURS))
    return means, np.exp(logs), unit(quats), 1 / (1 + np.exp(-rows["opacity"])), 0.5 + SH_DC * constant


def write_ply(file, means, scales, quats, opacities, colours):
    opacities = opacities.clip(1e-6, 1 - 1e-6)[:, None]
    logits, names = np.log(opacities / (1 - opacities)), [*"xyz", "nx", "ny", "nz", *COLOURS, "opacity"]
    table = np.hstack([means, np.zeros_like(means), (colours - 0.5) / SH_DC, logits, np.log(scales), quats])
    rows = table.view([(name, "f4") for name in names + SCALES + QUATS])[:, 0]
    PlyData([PlyElement.describe(rows, "vertex")]).write(file)


def read_dot_splat(file):
    means, scales, colours, alphas, wxyz = map(np.fromfile(file, RECORD).__getitem__, RECORD.names)
    quats = unit(wxyz - np.float32(128))
    return means.copy(), scales.copy(), quats, alphas / np.float32(255), colours / np.float32(255)


def write_dot_splat(file, means, scales, quats, opacities, colours):
    rows = np.empty(len(means), RECORD)
    rows["mean"], rows["scale"], rows["wxyz"] = means, scales, to_bytes(128 * quats + 128)
    rows["rgb"], rows["alpha"] = to_bytes(255 * colours), to_bytes(255 * opacities)
    rows.take(np.argsort(-scales.prod(1) * opacities)).tofile(file)


def write_glb(file, means, scales, quats, opacities, colours):
    rgba = to_bytes(255 * np.column_stack([colours.clip(0, 1) ** 2.2, opacities]))
    fields = {"ROTATION": quats[:, [1, 2, 3, 0]], "SCALE": scales, "OPACITY": opacities[:, None]}
    fields["SH_DEGREE_0_COEF_0"] = (colours - 0.5) / SH_DC
    fields = {"POSITION": means, "COLOR_0": rgba} | {f"KHR_gaussian_splatting:{k}": v for k, v in fields.items()}
    primitive = gltf.Primitive({name: index for index, name in enumerate(fields)}, mode=gltf.POINTS)
    model, size = gltf.GLTF2(meshes=[gltf.Mesh([primitive])], nodes=[gltf.Node(mesh=0)]), 0
    for index, values in enumerate(fields.values()):
        kind = gltf.UNSIGNED_BYTE if values is rgba else gltf.FLOAT
        shape = f"VEC{values.shape[1]}".replace("VEC1", "SCALAR")
        model.bufferViews.append(gltf.BufferView(buffer=0, byteOffset=size, byteLength=values.nbytes))
        model.accessors.append(gltf.Accessor(bufferView=index, componentType=kind, count=len(values), type=shape))
        size += values.nbytes
    model.accessors[0].min, model.accessors[0].max = ([float(end(c)) for c in means.T] for end in (np.min, np.max))
    model.buffers.append(gltf.Buffer(byteLength=size))
    model.set_binary_blob(b"".join(values.tobytes() for values in fields.values()))
    model.save_binary(file)


READERS = {".ply": ("plyfile and numpy", read_ply), ".splat": ("plain numpy", read_dot_splat)}
WRITERS = {
    ".ply": ("plyfile and numpy", write_ply),
    ".splat": ("plain numpy", write_dot_splat),
    ".glb": ("pygltflib and numpy", write_glb),
}
