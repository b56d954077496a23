"""Fewer splats, the mesh and the data set, against a room whose geometry is known; and the command."""

import json
import struct
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
import torch
import trimesh
from PIL import Image
from plyfile import PlyData
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.export.charts import Chart
from panoroam.core.export.triangles import triangulate_charts
from panoroam.core.jobs.export import save_splats
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.formats import read_splats
from panoroam.core.splat.render import Renderer

import truth
from splat_room import SKY, WORLD_TO_FILE, Cloud, expected, splat_transform, write_room
from test_rendering import cloud

WORLD_TO_GLTF = np.array([[0, 0, -1], [0, 1, 0], [1, 0, 0]])
ASIDE = np.array([0.6, 0.1, 1.1])  # sees the wall that the pillar hides from the origin
LABEL = 'pillar "</script>" é'


def run(*arguments):
    return CliRunner().invoke(app, ["export", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = tmp_path_factory.mktemp("room")
    (folder / "path.json").write_text(json.dumps({"points": [[0, 0, 0], [0.5, 0, 1.5]]}))
    (folder / "graph.json").write_text(json.dumps({"objects": {LABEL: {"boxes": [truth.PILLAR.tolist()]}}}))
    return write_room(folder / "scene.ply")


@pytest.fixture(scope="module")
def mesh(room):
    assert run(room, "--as", "mesh", "--max-triangles", 20_000, "--out", room.with_name("mesh")).exit_code == 0
    return room.with_name("mesh.glb")


def pictures(splats, cameras):
    renderer = Renderer(splats, torch.device("cpu"))
    return np.array([renderer.view(camera).numpy() for camera in cameras])


def decibels(a, b):
    return -10 * np.log10(np.mean((a - b) ** 2))


def test_a_sixth_of_the_splats_show_the_same_room(room, tmp_path):
    budget = len(read_splats(room)) // 6
    assert run(room, "--max-splats", budget, "--steps", 36, "--out", tmp_path / "a.ply").exit_code == 0
    fewer, cameras = read_splats(tmp_path / "a.ply"), [Camera(ASIDE, look(yaw, -0.3), 96) for yaw in range(0, 6, 2)]
    true = np.array([expected(ASIDE, camera.rays())[0] for camera in cameras]) / 255
    before, after = pictures(read_splats(room), cameras), pictures(fewer, cameras)
    assert len(fewer) == budget
    assert after[..., 3].min() > 0.8
    assert decibels(after[..., :3], true) > decibels(before[..., :3], true) - 1
    inside = fewer.means.norm(dim=1) < 10
    assert (fewer.invented == (fewer.means[:, 2] < -1.97))[inside].float().mean() > 0.97


def test_an_object_is_merged_and_refitted_from_all_round(shared, tmp_path):
    whole = read_splats(shared / "data/splats/playbot.ply")
    save_splats(whole := replace(whole, means=whole.means + 40), source := tmp_path / "far.ply")
    cameras = [Camera(np.array([40, 40.4, 40]) - 3 * look(yaw, -0.4)[2], look(yaw, -0.4), 96, 0.5) for yaw in range(6)]
    largest = (whole.scales.prod(1) * whole.opacities).topk(800).indices
    merged, fitted = (
        read_splats(panoroam.export(source, out=tmp_path / f"{steps}.ply", max_splats=800, steps=steps))
        for steps in (0, 100)
    )
    true, dropped = pictures(whole, cameras), whole.where(largest)
    scores = [decibels(pictures(splats, cameras), true) for splats in (dropped, merged, fitted)]
    assert scores[2] > scores[1] + 1.5 > scores[0] + 5
    assert fitted.harmonics.shape == (800, 8, 3)
    assert fitted.harmonics.std() > 0.05


@pytest.mark.parametrize("budget", [1, 7])
def test_any_budget_is_met_even_by_splats_in_one_spot(tmp_path, budget):
    splats = cloud(40, 0)
    splats.means[:20], splats.scales[10:30, :2], splats.opacities[::7] = 1, 0, 0
    save_splats(splats, tmp_path / "a.ply")
    assert (
        len(read_splats(panoroam.export(tmp_path / "a.ply", out=tmp_path / "b.ply", max_splats=budget, steps=2)))
        == budget
    )


def cast(scene, names, position, rays):
    """Colours and distances of the nearest hits, by trimesh."""
    colours, distances = np.zeros((len(rays), 3)), np.full(len(rays), np.inf)
    origin, rays = WORLD_TO_GLTF @ position, rays @ WORLD_TO_GLTF.T
    for part in (part for name, part in scene.geometry.items() if name.startswith(names)):
        faces, index, points = part.ray.intersects_id(
            np.tile(origin, (len(rays), 1)), rays, multiple_hits=False, return_locations=True
        )
        nearer = np.linalg.norm(points - origin, axis=1) < distances[index]
        faces, index, points = faces[nearer], index[nearer], points[nearer]
        distances[index] = np.linalg.norm(points - origin, axis=1)
        if len(index) and part.visual.uv is not None:
            weights = trimesh.triangles.points_to_barycentric(part.triangles[faces], points)
            colours[index] = part.visual.material.to_color(
                (weights[..., None] * part.visual.uv[part.faces[faces]]).sum(1)
            )[:, :3]
    return colours, distances


@pytest.mark.parametrize("position", [np.zeros(3), ASIDE])
def test_trimesh_sees_the_room_and_its_sky_in_the_mesh(mesh, position):
    scene, rays = trimesh.load(mesh), truth.rays(64)
    colours, distances = cast(scene, ("Surface", "Sky"), position, rays.reshape(-1, 3))
    image, true = (array.reshape(len(colours), -1).squeeze() for array in expected(position, rays))
    solid, pillar = np.isfinite(true), (image == truth.GREEN).all(1)
    errors = np.abs(distances[solid] - true[solid])
    assert 10_000 < sum(len(part.faces) for part in scene.geometry.values()) <= 20_000
    assert np.median(errors) < 0.005
    assert np.mean(errors < 0.1) > 0.97
    assert np.median(np.abs(distances[pillar] - true[pillar])) < 0.03
    assert np.isfinite(distances).all()
    assert np.mean(distances[~solid] > SKY - 1) > 0.95
    assert np.mean(np.abs(colours - image).max(1) < 30) > 0.92
    # The floor's stripes, which a texture laid on in perspective would bend.
    floor = solid & (np.ptp(image, axis=1) == 0) & (true < 3)
    assert np.mean((colours[floor, 0] > 120) == (image[floor, 0] > 120)) > 0.85


def test_what_the_origin_could_not_see_is_in_the_mesh(mesh):
    rays = np.array([[3.5, y, z] for y in (-1, -0.5, 0) for z in (-0.3, 0, 0.3)]) - (position := np.array([2.5, 0, 1]))
    true = np.linalg.norm(rays, axis=1)
    colours, distances = cast(trimesh.load(mesh), "Surface", position, rays / true[:, None])
    assert np.median(np.abs(distances - true)) < 0.02
    assert np.abs(distances - true).max() < 0.12  # where two charts meet
    np.testing.assert_allclose(colours, np.tile(truth.FRONT, (9, 1)), atol=20)


def test_the_collider_is_simple_and_holds_a_walker(mesh):
    scene, rays = trimesh.load(mesh), np.array([[0, -1.0, 0], [0, 0, 1], [0, 0, -1], [-1, 0, 0], [1, 0, 0]])
    assert len(scene.geometry["Collider"].faces) <= 1002
    for x, z in (0, 1), (2.5, 0.8), (-2, -1.5):
        distances = cast(scene, "Collider", np.array([x, -0.5, z]), rays)[1]
        np.testing.assert_allclose(distances, [0.9, 3 - z, 2 + z, 2.5 + x, 3.5 - x], atol=0.15)


def test_the_start_and_the_boxes_line_up_with_the_mesh(mesh):
    data = mesh.read_bytes()
    nodes = {node["name"]: node for node in json.loads(data[20 : 20 + struct.unpack_from("<I", data, 12)[0]])["nodes"]}
    start = trimesh.transformations.quaternion_matrix(np.roll(nodes["Start"]["rotation"], 1))[:3, :3]
    assert nodes["Start"]["translation"] == [0, 0, 0]
    np.testing.assert_allclose(WORLD_TO_GLTF.T @ start @ [[0, 0], [0, 1], [-1, 0]], np.eye(3)[:, :2], atol=1e-6)
    box = trimesh.transform_points([[-1, -1, -1], [1, 1, 1]], trimesh.load(mesh).graph[f"Box: {LABEL}"][0])
    np.testing.assert_allclose(np.sort(box @ WORLD_TO_GLTF, 0), truth.PILLAR, atol=1e-6)
    assert nodes[f"Box: {LABEL}"]["extras"]["label"] == LABEL


@pytest.mark.parametrize("budget", [2, 50, 700, 10**4])
def test_triangles_tile_a_chart_without_cracks_and_face_its_camera(budget):
    inverse, everywhere = 1 + 0.02 * np.random.default_rng(0).random((33, 33), np.float32), np.ones((33, 33), bool)
    (sheet,) = triangulate_charts(
        [Chart(Camera(np.zeros(3), look(1), 33), inverse, inverse, ~everywhere, everywhere)], budget
    )
    patch = trimesh.Trimesh(**trimesh.triangles.to_kwargs(sheet.corners()))
    edges, counts = np.unique(np.sort(patch.edges, 1), axis=0, return_counts=True)
    places = patch.vertices @ look(1).T
    on_rim = np.abs(places[:, :2] / places[:, 2:]).max(1) > 0.96
    assert min(budget, 2048) // 2 <= len(patch.faces) <= budget
    assert on_rim[edges[counts == 1]].all()
    assert (np.einsum("ni,ni->n", patch.face_normals, patch.triangles_center) < 0).all()


@pytest.fixture(scope="module")
def dataset(room):
    assert run(room, "--as", "dataset", "--stops", 3, "--size", 96, "--out", room.with_name("data")).exit_code == 0
    return room.with_name("data")


def assert_shows_the_room(picture, mask, position, rays):
    image = expected(position, rays / np.linalg.norm(rays, axis=-1, keepdims=True))[0]
    assert np.mean(np.abs(np.asarray(Image.open(picture)) - image).max(-1) < 45) > 0.9
    assert np.mean(np.asarray(Image.open(mask)) == 255 * (image != truth.LEFT).any(-1)) > 0.93


def assert_lie_on_the_room(points, colours):
    near = np.linalg.norm(points, axis=1) < 10
    assert near.sum() > 30_000
    assert truth.gap(points[near]).max() < 1e-4
    assert (colours[np.abs(points[:, 2] - 3) < 1e-4] == truth.RIGHT).all()


def test_pycolmap_finds_poses_that_show_the_pictures(dataset):
    model, pixels = pycolmap.Reconstruction(dataset / "sparse/0"), np.indices((96, 96))[::-1].reshape(2, -1).T + 0.5
    centres = [image.projection_center() @ WORLD_TO_FILE for image in model.images.values()]
    assert len(centres) == 18
    assert np.linalg.norm(np.array(centres) - [0.5, 0, 1.5], axis=1).min() < 1e-5  # from the path beside the splats
    for image, centre in zip(model.images.values(), centres, strict=True):
        rays = np.pad(image.camera.cam_from_img(pixels), ((0, 0), (0, 1)), constant_values=1).reshape(96, 96, 3)
        rays = rays @ image.cam_from_world().rotation.matrix() @ WORLD_TO_FILE
        assert_shows_the_room(dataset / "images" / image.name, dataset / "masks" / image.name, centre, rays)
    points, colours = zip(*((point.xyz, point.color) for point in model.points3D.values()), strict=True)
    assert_lie_on_the_room(np.array(points) @ WORLD_TO_FILE, np.array(colours))


def test_nerfstudio_poses_are_right_up_back_in_a_world_with_z_up(dataset):
    meta, to_world = json.loads((dataset / "transforms.json").read_text()), [[0, 0, 1], [1, 0, 0], [0, 1, 0]]
    v, u = np.indices((meta["h"], meta["w"])) + 0.5
    rays = np.stack([(u - meta["cx"]) / meta["fl_x"], (meta["cy"] - v) / meta["fl_y"], -np.ones_like(u)], -1)
    assert len(meta["frames"]) == 18
    for frame in meta["frames"]:
        pose, files = np.array(frame["transform_matrix"]), (dataset / frame[key] for key in ("file_path", "mask_path"))
        assert np.linalg.det(pose) == pytest.approx(1, abs=1e-5)
        assert_shows_the_room(*files, pose[:3, 3] @ to_world, rays @ pose[:3, :3].T @ to_world)
    points = trimesh.load(dataset / meta["ply_file_path"])
    assert_lie_on_the_room(points.vertices @ to_world, points.colors[:, :3])


def test_unmarked_splats_get_no_masks_and_a_note(room, tmp_path):
    plain = panoroam.export(room, out=tmp_path / "a.splat")
    options = "--as", "dataset", "--stops", 1, "--size", 32, "--out", tmp_path / "data"
    assert run(room, *options).exit_code == 0
    assert "--force" in run(plain, *options).output
    result = run(plain, *options, "--force")
    assert "no masks" in result.output
    assert not list(tmp_path.glob("data/masks/*"))
    # With no marks and no path, the room is still known for a place, and seen from within.
    assert not pycolmap.Reconstruction(tmp_path / "data/sparse/0").images[1].projection_center().any()


def test_a_budget_comes_with_the_target_unless_it_is_given(room, tmp_path):
    assert run(room, "--for", "quest", "--out", tmp_path / "all").exit_code == 0
    assert run(room, "--for", "quest", "--max-splats", 9000, "--steps", 0, "--out", tmp_path / "few").exit_code == 0
    counts = [
        len(Cloud(splat_transform(tmp_path / f"{name}.spz", tmp_path / "a.ply")).means) for name in ("all", "few")
    ]
    assert counts == [PlyData.read(room)["vertex"].count, 9000]


def test_a_page_has_its_title_and_the_tour_from_beside_the_splats(room, tmp_path):
    assert run(room, "--title", "Flat <7>", "--out", tmp_path / "a.html").exit_code == 0
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "<title>Flat &lt;7&gt;</title>" in page
    assert '"stops":[[' in page


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("a.obj", "only .ply, .spz"),
        ("a", "only .ply, .spz"),
        ("a.ply --as mesh", "only .glb"),
        ("a.spz --spz-version 5", "out of range"),
        ("a.ply --max-splats 0", "out of range"),
        ("a.ply --for maya", "maya"),
        ("a.spz --pad", "is for .ply"),
        ("a.glb --max-triangles 5000", "is for mesh"),
        ("a.glb --axes rub", "not .glb"),
        ("a.glb --as mesh --graph nowhere.json", "no such file"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(room, tmp_path, options, cause):
    name, *rest = options.split()
    result = run(room, "--out", tmp_path / name, *rest)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert cause in result.output


@pytest.mark.parametrize(
    ("name", "options", "stage"),
    [("a.ply", {"max_splats": 30_000}, "Refitting"), ("data", {"kind": "dataset", "size": 32}, "Rendering")],
)
def test_cancelling_leaves_nothing(room, tmp_path, name, options, stage):
    def cancel(now, done, total):
        if (now, done) == (stage, 2):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        panoroam.export(room, out=tmp_path / "new" / name, progress=cancel, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.accept
@pytest.mark.parametrize("name", ["kitchen", "living_room", "sponza"])
def test_300k_splats_cost_under_a_decibel_on_the_walk(shared, tmp_path, name):
    def judge(*arguments):
        command = [sys.executable, "-B", shared / "judge/judge.py", *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    judge("cast", name, tmp_path)
    panoroam.scene(tmp_path / "pano.png", depth=tmp_path / "depth.npy", out=tmp_path)
    files = tmp_path / "scene.ply", panoroam.export(tmp_path / "scene.ply", out=tmp_path / "a.ply", max_splats=300_000)
    before, after = (json.loads(judge("score", name, file))["scene"] for file in files)
    print(name, before, after)
    assert after["splats"] <= 300_000
    assert after["walk_db"] >= before["walk_db"] - 1
    assert after["holes_pct"] <= 0.05
