"""A moving camera as glTF, in the frame of exported scenes."""

import json
import math
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from ..sphere.cameras import Camera
from .axes import from_world
from .projection import NEAR

FAR = 2000.0  # metres; past the sky
FLOAT = 5126  # glTF's code


def write_camera(cameras: Sequence[Camera], fps: int, path: Path) -> None:
    """A .gltf with one key for each frame, the first at time 0. The lens is that of the first camera."""
    to_gltf, first = from_world("luf"), cameras[0]
    places = np.stack([camera.position for camera in cameras]) @ to_gltf.T
    # A glTF camera's own axes are right, up and back.
    quats = Rotation.from_matrix([to_gltf @ (camera.axes.T * [1, -1, -1]) for camera in cameras]).as_quat()
    # q and -q are one rotation, but importers that blend the four numbers would spin between them.
    quats[1:] *= np.where((quats[1:] * quats[:-1]).sum(1) < 0, -1, 1).cumprod()[:, None]
    times = np.arange(len(cameras)) / fps
    keys = {"SCALAR": times.astype("<f4"), "VEC3": places.astype("<f4"), "VEC4": quats.astype("<f4")}
    data, views, accessors = b"", [], []
    for index, (kind, values) in enumerate(keys.items()):
        bounds = {"min": np.ravel(values.min(0)).tolist(), "max": np.ravel(values.max(0)).tolist()}
        accessors.append({"bufferView": index, "componentType": FLOAT, "count": len(values), "type": kind, **bounds})
        views.append({"buffer": 0, "byteOffset": len(data), "byteLength": values.nbytes})
        data += values.tobytes()
    height, width = first.shape
    lens = {"yfov": 2 * math.atan(height / 2 / first.focal), "aspectRatio": width / height, "znear": NEAR, "zfar": FAR}
    samplers = [{"input": 0, "output": output, "interpolation": "LINEAR"} for output in (1, 2)]
    channels = [{"sampler": n, "target": {"node": 0, "path": of}} for n, of in enumerate(["translation", "rotation"])]
    document = {
        "asset": {"version": "2.0", "generator": "PanoRoam"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": "camera", "camera": 0, "translation": places[0].tolist(), "rotation": quats[0].tolist()}],
        "cameras": [{"type": "perspective", "perspective": lens, "extras": {"width": width, "height": height}}],
        "animations": [{"name": "shot", "samplers": samplers, "channels": channels, "extras": {"fps": fps}}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [
            {"byteLength": len(data), "uri": f"data:application/octet-stream;base64,{b64encode(data).decode()}"}
        ],
    }
    path.write_text(json.dumps(document, indent=1) + "\n")
