"""The surface of splats as a textured .glb, with its sky, a start point, labelled boxes and a collider."""

from dataclasses import replace
from io import BytesIO
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from ..base.errors import InputError
from ..base.progress import Progress, track
from ..graph.graph import SceneGraph
from ..sphere.cameras import CUBE, Camera
from ..splat.axes import from_world
from ..splat.render import Renderer
from ..splat.splats import Splats
from ..surface.raycast import triangulate
from ..surface.surface import NEAREST_SKY
from .charts import Chart, find_charts
from .gltf import AXES, INDICES, Gltf
from .texture import bake
from .triangles import Sheet, triangulate_charts
from .viewpoints import Place, Viewpoints

VIEWS = 54  # that are searched for surface: the cube at the origin and eight more
SKY_FROM = 0.75 * NEAREST_SKY  # metres
COLLIDER_SHARE, MAX_COLLIDER = 0.05, 10_000  # of the triangles
SPARE = 14  # triangles for the sky and the ground
UNLIT = "KHR_materials_unlit"  # the light is already in the pictures
CLAMP = 33071
_TURN = from_world(AXES)


def write_mesh(
    splats: Splats,
    path: Path,
    viewpoints: Viewpoints,
    graph: SceneGraph | None,
    budget: int,
    device: torch.device,
    progress: Progress,
) -> None:
    """All the meshes in the file have at most `budget` triangles together."""
    inside = isinstance(viewpoints, Place)
    reach = splats.means.norm(dim=1)
    far = (reach > max(SKY_FROM, 0.6 * float(np.quantile(reach.numpy(), 0.999)))) & inside
    solid = Renderer(splats.where(~far), device)
    detail = np.log2(len(splats)) / 2 + (0 if inside else 2.5)  # an object lies in a part of one picture, not in six
    size = 2 ** int(np.clip(detail, 7, 9 if budget < 10**6 else 10)) + 1
    # A little wider, so that the faces of a cube overlap.
    cameras = [replace(camera, spread=camera.spread * (1 + 4 / size)) for camera in viewpoints.cameras(VIEWS, size)]
    if not (charts := find_charts(solid, cameras, 6 if inside else 1, progress)):
        raise InputError("splats", "show no surface, only sky or haze", "Export them as splats")
    coarse = min(int(COLLIDER_SHARE * budget), MAX_COLLIDER)
    progress("Meshing", 0, 1)
    sheets, collider = triangulate_charts(charts, budget - coarse - SPARE), triangulate_charts(charts, coarse)
    progress("Meshing", 1, 1)
    if not sheets:
        raise InputError("splats", "show no surface, only specks", "Export them as splats")

    gltf = Gltf(UNLIT)
    gltf.add("samplers", wrapS=CLAMP, wrapT=CLAMP)
    _add_textured(gltf, "Surface", sheets, solid, progress)
    if far.any():
        sky = Renderer(splats.where(far), device)
        _add_textured(gltf, "Sky", _box(float(reach[far].min()), size), sky, progress)
    if blocks := [sheet.corners() for sheet in collider] + ([_ground(sheets)] if inside else []):
        _add_collider(gltf, np.concatenate(blocks))
    _add_start(gltf, cameras[0], 2 * float(reach.max()) + 100)
    _add_boxes(gltf, graph or SceneGraph())
    gltf.write(path)


def _box(radius: float, size: int) -> list[Sheet]:
    inverse, everywhere = np.full((size, size), 1 / radius, np.float32), np.ones((size, size), bool)
    cameras = [Camera(np.zeros(3), axes, size, size / (size - 1)) for axes in CUBE]
    return triangulate_charts([Chart(camera, inverse, inverse, ~everywhere, everywhere) for camera in cameras], 12)


def _ground(sheets: list[Sheet]) -> np.ndarray:
    """Level with the lowest floor, so that nobody falls through where no view saw any."""
    points = np.concatenate([sheet.corners().reshape(-1, 3) for sheet in sheets])
    (x0, _, z0), (x1, _, z1), y = points.min(0), points.max(0), np.quantile(points[:, 1], 0.002)
    return triangulate(np.array([[[x0, y, z0], [x0, y, z1], [x1, y, z1], [x1, y, z0]]]))


def _weld(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """[N, 3, C] to [M, C] distinct vertices and [3N] indices."""
    rows = np.ascontiguousarray(corners, np.float32).reshape(-1, corners.shape[-1])
    _, first, indices = np.unique(rows.view(f"V{rows[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    return rows[first], indices.astype(np.uint32)


def _add_textured(gltf: Gltf, name: str, sheets: list[Sheet], renderer: Renderer, progress: Progress) -> None:
    primitives = []
    for sheet in track(sheets, name, progress):
        (picture, uv), jpeg = bake(sheet, renderer), BytesIO()
        Image.fromarray(picture).save(jpeg, "JPEG", quality=92, subsampling=0)
        image = gltf.add("images", bufferView=gltf.store(jpeg.getvalue()), mimeType="image/jpeg")
        surface = {"baseColorTexture": {"index": gltf.add("textures", source=image, sampler=0)}, "metallicFactor": 0}
        material = gltf.add(
            "materials", name=f"{name} {image}", pbrMetallicRoughness=surface, doubleSided=True, extensions={UNLIT: {}}
        )
        vertices, indices = _weld(np.concatenate([sheet.corners() @ _TURN.T, uv], -1))
        attributes = {"POSITION": gltf.positions(vertices[:, :3]), "TEXCOORD_0": gltf.array(vertices[:, 3:])}
        primitives.append({"attributes": attributes, "indices": gltf.array(indices, INDICES), "material": material})
    gltf.add("nodes", name=name, mesh=gltf.add("meshes", name=name, primitives=primitives))


def _add_collider(gltf: Gltf, triangles: np.ndarray) -> None:
    vertices, indices = _weld(triangles @ _TURN.T)
    clear = {"baseColorFactor": [0, 0, 0, 0]}
    primitive = {
        "attributes": {"POSITION": gltf.positions(vertices)},
        "indices": gltf.array(indices, INDICES),
        "material": gltf.add("materials", name="Invisible", pbrMetallicRoughness=clear, alphaMode="MASK"),
    }
    gltf.add("nodes", name="Collider", mesh=gltf.add("meshes", name="Collider", primitives=[primitive]))


def _add_start(gltf: Gltf, camera: Camera, farthest: float) -> None:
    lens = gltf.add("cameras", type="perspective", perspective={"yfov": 1.2, "znear": 0.05, "zfar": farthest})
    rotation = Rotation.from_matrix(_TURN @ camera.axes.T * [1, -1, -1]).as_quat()  # glTF's cameras look down -z
    gltf.add(
        "nodes", name="Start", camera=lens, translation=(_TURN @ camera.position).tolist(), rotation=rotation.tolist()
    )


def _add_boxes(gltf: Gltf, graph: SceneGraph) -> None:
    """Each is an empty node, whose transform takes the cube from -1 to 1 to the box."""
    for label, thing in graph.things.items():
        for number, (low, high) in enumerate(thing.boxes @ _TURN.T, 1):
            gltf.add(
                "nodes",
                name=f"Box: {label}" + f" ({number})" * (number > 1),
                translation=((low + high) / 2).tolist(),
                scale=(np.abs(high - low) / 2).clip(min=1e-4).tolist(),
                extras={"label": label, "description": graph.describe(label)},
            )
