import json
import re
import shutil

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData
from scipy.spatial import KDTree

import panoroam
from panoroam.core.metrics.video import psnr
from panoroam.core.rooms.generate import generate_room
from panoroam.core.trajectory.trajectory import Trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video

import truth
from comfy_server import serve
from conftest import REPOSITORY, required

pytestmark = pytest.mark.comfyui
WORKFLOW = "scene_without_downloads.json"


@pytest.fixture(scope="module")
def server(tmp_path_factory, box_files):
    with serve(required(REPOSITORY / ".comfyui"), REPOSITORY, tmp_path_factory.mktemp("comfy")) as running:
        for file in box_files:
            shutil.copy(file, running.base / "input")
        inverse = 1 / np.load(box_files[1])
        Image.fromarray(np.uint8(255 * inverse / inverse.max())).save(running.base / "input/inverse.png")
        yield running


def shipped(name=WORKFLOW):
    return json.loads((REPOSITORY / "workflows/api" / name).read_text("utf-8"))


def quick(prefix):
    """The shipped workflow, at a size for tests."""
    prompt = shipped()
    prompt["1"]["inputs"]["width"] = 256
    prompt["4"]["inputs"]["stops"] = 3
    prompt["5"]["inputs"]["steps"] = 12
    prompt["6"]["inputs"].update(width=128, frames=4, filename_prefix=f"{prefix}/walk")
    prompt["7"]["inputs"]["filename_prefix"] = f"{prefix}/scene"
    return prompt


def from_files(prefix):
    prompt = quick(prefix)
    prompt["1"] = {"class_type": "LoadImage", "inputs": {"image": "pano.png"}}
    prompt["9"] = {
        "class_type": "PanoRoamLoadDepth",
        "inputs": {"file": "depth.npy", "camera_height": 1.4, "kind": "auto"},
    }
    prompt["2"]["inputs"]["depth"] = ["9", 0]
    return prompt


def succeed(server, prompt):
    events = server.run(prompt)
    assert events[-1]["type"] == "execution_success", events[-1]
    return events


def test_the_nodes_are_listed_and_described(server):
    ours = {name: node for name, node in server.request("/object_info").items() if name.startswith("PanoRoam")}
    assert len(ours) == 28
    assert {"Motion Inpaint", "Splat Export", "Preview Sampler", "Refine Segmenter", "Scene Graph"} <= {
        node["display_name"] for node in ours.values()
    }
    assert ours["PanoRoamMotionInpaint"]["input"]["required"]["fill"][1]["options"][0]["key"] == "classical"
    assert [ours[f"PanoRoam{name}"]["output"][0] for name in ("DemoRoom", "FitSplats", "RenderVideo")] == [
        "IMAGE",
        "SPLAT",
        "VIDEO",
    ]
    assert all(node["description"] for node in ours.values())
    assert WORKFLOW.removesuffix(".json") in server.request("/workflow_templates")["PanoRoam"]


@pytest.mark.parametrize("name", sorted(file.name for file in (REPOSITORY / "workflows").glob("*.json")))
def test_the_template_is_the_graph_that_is_tested(server, name):
    """Saved widget values are positional, so they are paired with today's inputs in order."""
    template, prompt = json.loads((REPOSITORY / "workflows" / name).read_text("utf-8")), shipped(name)
    sources = {link[0]: [str(link[1]), link[2]] for link in template["links"]}
    nodes = {str(node["id"]): node for node in template["nodes"] if node["type"] != "MarkdownNote"}
    assert {key: node["type"] for key, node in nodes.items()} == {
        key: node["class_type"] for key, node in prompt.items()
    }
    for key, node in nodes.items():
        inputs = prompt[key]["inputs"]
        linked = {socket["name"]: sources[socket["link"]] for socket in node.get("inputs", []) if socket["link"]}
        assert linked == {name: value for name, value in inputs.items() if isinstance(value, list)}
        kinds = server.request(f"/object_info/{node['type']}")[node["type"]]["input_order"]
        order = kinds["required"] + kinds.get("optional", [])
        widgets = sorted(
            (name for name in inputs if name not in linked), key=lambda name: order.index(name.split(".")[0])
        )
        saved = [
            value for value in node.get("widgets_values", []) if value not in ("fixed", "randomize", "image")
        ]  # not inputs
        assert saved == [inputs[name] for name in widgets]


def test_the_workflow_runs_with_progress_and_ends_in_the_viewer(server):
    events = succeed(server, quick("demo"))
    assert {event["data"]["node"] for event in events if event["type"] == "progress"} >= {"1", "2", "4", "5", "6"}
    shown = next(
        e["data"]["output"]["result"][0] for e in events if e["type"] == "executed" and e["data"]["node"] == "8"
    )
    exported = server.base / "output/demo/scene_00001_.ply"
    assert (server.base / "temp" / shown.split()[0].removeprefix("temp/")).read_bytes() == exported.read_bytes()
    assert PlyData.read(exported)["vertex"].count > 20_000
    with av.open(str(server.base / "output/demo/walk_00001_.mp4")) as video:
        assert ["SPHERICAL" in [kind.name for kind in frame.side_data] for frame in video.decode(video=0)] == [True] * 4


def test_an_asymmetric_room_is_upright_unmirrored_and_as_python_builds_it(server, box_files, tmp_path):
    prompt = from_files("box")
    prompt["10"] = {"class_type": "SplatToFile3D", "inputs": {"splat": ["5", 0], "format": "ply"}}
    prompt["11"] = {"class_type": "SaveGLB", "inputs": {"mesh": ["10", 0], "filename_prefix": "box/stock"}}
    succeed(server, prompt)
    exported = server.base / "output/box/scene_00001_.ply"
    truth.assert_file_shows_the_room(exported)
    truth.assert_file_shows_the_room(server.base / "output/box/stock_00001_.ply")
    panoroam.scene(box_files[0], depth=box_files[1], stops=3, steps=12, device="cpu", out=tmp_path)
    ours, theirs = (PlyData.read(file)["vertex"].data for file in (exported, tmp_path / "scene.ply"))
    for name in ("x", "y", "z", "f_dc_0", "opacity", "scale_0"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3)


@pytest.mark.parametrize(
    "path",
    [
        {"mode": "points", "mode.json": '{"points": [[0,0,0],[0,-0.5,1]]}'},
        {"mode": "shape", "mode.shape": "left", "mode.length": 1},
        {"mode": "ring", "mode.reach": 0.4, "mode.clearance": 0.3, "surface": ["2", 0]},
    ],
)
def test_a_depth_image_and_a_path_of_ones_own(server, path):
    prompt = from_files(path["mode"])
    prompt["10"] = {"class_type": "LoadImage", "inputs": {"image": "inverse.png"}}
    prompt["9"] = {"class_type": "PanoRoamDepthFromImage", "inputs": {"image": ["10", 0], "camera_height": 2.8}}
    prompt["3"]["inputs"] = path
    succeed(server, prompt)
    rows = PlyData.read(server.base / "output" / path["mode"] / "scene_00001_.ply")["vertex"].data
    assert np.median(
        rows["y"][(np.hypot(rows["x"], rows["z"]) < 2) & (rows["y"] > 0) & (rows["y"] < 9)]
    ) == pytest.approx(2.8, abs=0.06)


def test_fitting_can_be_cancelled(server):
    prompt = quick("cancelled")
    prompt["5"]["inputs"]["steps"] = 100_000

    def interrupt(event):
        if event["type"] == "progress" and event["data"]["node"] == "5":
            server.request("/interrupt", {})

    assert server.run(prompt, interrupt)[-1]["type"] == "execution_interrupted"
    assert not (server.base / "output/cancelled").exists()


def test_a_workflow_stays_inside_comfyuis_folders(server, box_files):
    shutil.copy(box_files[1], server.base / "outside.npy")
    typed, linked, escaping = from_files("a"), from_files("b"), from_files("../escaped")
    typed["9"]["inputs"]["file"] = "../outside.npy"
    (server.base / "input/link.npy").symlink_to(server.base / "outside.npy")
    linked["9"]["inputs"]["file"] = "link.npy"
    assert server.run(typed)[-1]["type"] == "rejected"
    for prompt in (linked, escaping):
        assert "outside ComfyUI's" in server.run(prompt)[-1]["data"]["exception_message"]
    assert not (server.base / "escaped").exists()


def saving(prefix):
    return {
        "1": {"class_type": "LoadVideo", "inputs": {"file": "walk.mp4"}},
        "2": {"class_type": "PanoRoamSaveVideo", "inputs": {"video": ["1", 0], "filename_prefix": prefix}},
    }


def test_no_prefix_replaces_a_file_or_leaves_the_output_folder(server, walk):
    for prefix in "kept/walk", "kept/walk/", "kept\\walk", "kept/./walk/.":
        succeed(server, saving(prefix))
    assert sorted(file.name for file in (server.base / "output/kept").iterdir()) == [
        f"walk_0000{number}_.mp4" for number in (1, 2, 3, 4)
    ]
    for prefix in "..\\walk", "C:walk", str(server.base / "walk"):
        assert "outside ComfyUI's output" in server.run(saving(prefix))[-1]["data"]["exception_message"]


def test_without_numba_the_nodes_load_and_those_that_need_it_say_so(walk, tmp_path, monkeypatch):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 2.5 or less. Got NumPy 2.6.')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with serve(REPOSITORY / ".comfyui", REPOSITORY, tmp_path / "comfy") as broken:
        shutil.copy(walk[0] / "walk.mp4", broken.base / "input")
        succeed(broken, saving("walk"))
        refusal = broken.run(quick("demo"))[-1]["data"]["exception_message"]
    assert re.search("numba: this step needs it.*Got NumPy 2.6.*pip install --upgrade numba", refusal)


@pytest.fixture(scope="module")
def walk(server):
    """A short walk in the input folder, with its panorama at twice the size, and the nodes that load them."""
    room, folder, along = generate_room(3), server.base / "input", np.linspace(0, 1, 9)
    points = np.stack([0.6 * along, 0 * along, 0.15 * np.sin(np.pi * along)], 1)
    write_video((room.picture(point, 128).image for point in points), folder / "walk.mp4", 24)
    Image.fromarray(room.picture(points[0], 256).image).save(folder / "start.png")
    np.save(folder / "start.npy", room.distance(points[0], np.float32(truth.rays(128))))
    (folder / "path.json").write_text(path := Trajectory(points, timing="frames").to_json())
    depth = {"file": "start.npy", "camera_height": 1.4, "kind": "auto"}
    nodes = {
        "video": {"class_type": "LoadVideo", "inputs": {"file": "walk.mp4"}},
        "panorama": {"class_type": "LoadImage", "inputs": {"image": "start.png"}},
        "depth": {"class_type": "PanoRoamLoadDepth", "inputs": depth},
        "trajectory": {"class_type": "PanoRoamPlanPath", "inputs": {"mode": "points", "mode.json": path}},
    }
    return folder, nodes, room.picture(points[-1], 256).image


def sharpening(nodes, **inputs):
    return {"class_type": "PanoRoamSharpenVideo", "inputs": {name: [name, 0] for name in nodes} | inputs}


def test_a_video_is_sharpened_and_shown(server, walk):
    folder, nodes, last = walk
    events = succeed(server, nodes | {"sharpen": sharpening(nodes, width=0, filename_prefix="sharp/walk")})
    assert "sharpen" in {event["data"]["node"] for event in events if event["type"] == "progress"}
    (shown,) = next(
        e["data"]["output"]["images"] for e in events if e["type"] == "executed" and e["data"]["node"] == "sharpen"
    )
    video = read_video(server.base / shown["type"] / shown["subfolder"] / shown["filename"])
    assert (video.count, video.height, video.fps) == (9, 256, 24)
    assert b"equirectangular" in video.path.read_bytes()
    plain = cv2.resize(next(read_video(folder / "walk.mp4").frames(8)), (512, 256), interpolation=cv2.INTER_CUBIC)
    assert psnr(video.frames(8), [last]) > psnr([plain], [last]) + 1
    failed = server.run(nodes | {"sharpen": sharpening(nodes, width=402, filename_prefix="odd/walk")})[-1]
    assert "multiple of 4" in failed["data"]["exception_message"]


def test_a_video_is_lifted_exported_and_sharpened_as_python_does_it(server, walk, tmp_path):
    folder, nodes, _ = walk
    settings = {"preset": "draft", "camera_height": 1.4, "steps": 4, "max_splats": 50_000, "seed": 3}
    given = {name: [name, 0] for name in ("video", "trajectory", "depth")}
    export = {"splat": ["lift", 0], "filename_prefix": "lifted/scene", "target": "any", "format": "ply"}
    chain = {
        "lift": {"class_type": "PanoRoamVideoToSplats", "inputs": given | settings},
        "sharpen": sharpening(nodes, trajectory=["lift", 1], depth=["lift", 2], width=384, filename_prefix="lifted/a"),
        "export": {"class_type": "PanoRoamSplatExport", "inputs": export},
    }
    succeed(server, nodes | chain)

    video, saved = folder / "walk.mp4", server.base / "output/lifted"
    panoroam.lift(video, path=folder / "path.json", depth=folder / "start.npy", device="cpu", out=tmp_path, **settings)
    ours, theirs = (
        np.stack([PlyData.read(file)["vertex"][name] for name in ("x", "y", "z", "f_dc_0", "opacity", "scale_0")], 1)
        for file in (saved / "scene_00001_.ply", tmp_path / "scene.ply")
    )
    # Two builds of a kernel can differ in the last bit, which changes a few splats and all of the encoder's noise.
    assert len(ours) == pytest.approx(len(theirs), rel=0.01)
    assert np.median(KDTree(theirs).query(ours)[0]) < 0.01  # another seed gives 0.05
    found = {"path": tmp_path / "path.json", "depth": tmp_path / "depth.npy"}
    sharp = panoroam.sharpen(video, source=folder / "start.png", width=384, out=tmp_path / "sharp.mp4", **found)
    assert psnr(read_video(saved / "a_00001_.mp4").frames(), read_video(sharp).frames()) > 37
