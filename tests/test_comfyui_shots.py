"""Render 360 Video's other views and passes, through a real ComfyUI."""

import json
import shutil

import pytest
from PIL import Image

import truth
from comfy_server import serve
from conftest import REPOSITORY, required
from test_shots import decode, lens_rays, read_camera, version_1, wrong

pytestmark = pytest.mark.comfyui


@pytest.fixture(scope="module")
def server(tmp_path_factory, box_files):
    with serve(required(REPOSITORY / ".comfyui"), REPOSITORY, tmp_path_factory.mktemp("comfy")) as running:
        for file in box_files:
            shutil.copy(file, running.base / "input")
        yield running


def shoot(server, prefix, **inputs):
    """The last event of filming the analytic room."""
    graph = json.dumps({"objects": {"pillar": {"boxes": [truth.PILLAR.tolist()]}}})
    fit = {"preset": "draft", "steps": 0, "max_splats": -1, "seed": 0}
    video = {"width": 128, "frames": 2, "fps": 30, "filename_prefix": f"{prefix}/walk", **inputs}
    nodes = [
        ("LoadImage", {"image": "pano.png"}),
        ("PanoRoamLoadDepth", {"file": "depth.npy", "camera_height": 1.4, "kind": "auto"}),
        ("PanoRoamBuildSurface", {"panorama": ["0", 0], "depth": ["1", 0]}),
        ("PanoRoamPlanPath", {"mode": "shape", "mode.shape": "right", "mode.length": 0.1}),
        ("PanoRoamFitSplats", {"surface": ["2", 0], "trajectory": ["3", 0], **fit}),
        ("PanoRoamSceneGraph", {"surface": ["2", 0], "objects": "geometry", "salient": 1, "json": graph}),
        ("PanoRoamRenderVideo", {"splat": ["4", 0], "trajectory": ["3", 0], **video}),
    ]
    return server.run({str(n): {"class_type": kind, "inputs": given} for n, (kind, given) in enumerate(nodes)})[-1]


def test_a_flat_shot_of_an_object_with_its_passes(server):
    options = {"view": "flat", "look_at": "pillar", "graph": ["5", 0], "png": True, "depth_pass": "png"}
    for _ in range(2):  # the folders of passes must not upset the numbering
        options["fov"] = options.get("fov", 90) + 5
        ending = shoot(server, "flat", **options)
        assert ending["type"] == "execution_success", ending
    out = server.base / "output/flat/walk_00002_.mp4"
    lens, _, places, axes = read_camera(out.with_suffix(".camera.gltf"))
    assert wrong(decode(out)[0][0], truth.cast(places[0], lens_rays(lens, axes[0], 72, 128))[0]) < 0.1
    assert -axes[0, 2, 1] == pytest.approx(-0.334, abs=0.002)  # down at the pillar's middle
    for kind, mode in ("frames", "RGB"), ("depth", "I;16"):
        assert Image.open(out.with_suffix(f".{kind}") / "walk_00002_.00001.png").mode == mode


def test_stereo_in_h265_ignores_the_widgets_of_a_flat_shot(server):
    ending = shoot(server, "stereo", view="stereo", codec="h265", look_at="nothing", aspect="?")
    assert ending["type"] == "execution_success", ending
    out = server.base / "output/stereo/walk_00001_.mp4"
    frames, _, codec = decode(out)
    assert (frames.shape, codec[1], version_1(out)["StereoMode"]) == ((2, 128, 128, 3), "hvc1", "top-bottom")


def test_look_at_names_no_file(server):
    ending = shoot(server, "bad", view="flat", look_at="../graph.json")
    assert "there is no graph" in ending["data"]["exception_message"]
    assert not list((server.base / "output").glob("bad/*"))
