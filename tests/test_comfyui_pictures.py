"""Load Panorama in a real ComfyUI."""

import numpy as np
import pytest
from pictures import DISTANCE, IMAGE, area, save, shot, wrong
from PIL import Image
from plyfile import PlyData

import truth
from graphs import changed, needed_for, node, shipped, succeed

pytestmark, pytest_plugins = pytest.mark.comfyui, "stand_ins"


def load_depth(file, **links):
    return {"class_type": "PanoRoamLoadDepth", "inputs": {"file": file, "camera_height": 1.4, "kind": "auto", **links}}


@pytest.fixture
def prompt(server):
    """A tilted sweep whose depth has a mirror in the right wall, to splats."""
    image, distance = (values[15:110].copy() for values in shot(pitch=8, roll=-5))
    save(server.base / "input/обход 1.PNG", image, **area(0, 15, 256, 95), PosePitchDegrees=8, PoseRollDegrees=-5)
    distance[38:52, 184:200] = 9
    np.save(server.base / "input/sweep.npy", distance)
    mask = np.zeros(DISTANCE.shape, np.uint8)
    mask[44:76, 180:204] = 255
    save(server.base / "input/mirror.png", mask)
    changes = {
        "1": {"file": "обход 1.PNG"},
        "2": {"depth": ["40", 0], "flatten": ["41", 0]},
        "4": {"stops": 1},
        "5": {"steps": 0},
        "7": {"filename_prefix": "loaded/scene"},
    }
    return changed(shipped("scene_without_downloads") | {"1": shipped("scene_from_panorama")["1"]}, changes) | {
        "40": load_depth("sweep.npy", panorama=["1", 0]),
        "41": node("LoadImageMask", image="mirror.png", channel="red"),
        "42": node("SaveImage", images=["1", 0], filename_prefix="loaded/picture"),
    }


def test_a_tilted_sweep_and_its_depth_give_the_room(server, prompt):
    events = succeed(server, needed_for(prompt, "7", "42"))
    assert wrong(np.array(Image.open(server.base / "output/loaded/picture_00001_.png"))) < 0.025
    truth.assert_file_shows_the_room(scene := server.base / "output/loaded/scene_00001_.ply")
    rows = PlyData.read(scene)["vertex"].data
    assert not ((rows["x"] > 3.2) & (rows["x"] < 20) & (np.hypot(rows["y"], rows["z"]) < 3)).any()
    assert any("marked as invented" in event["data"] for event in events if event["type"] == "text")


def test_depth_that_was_not_turned_with_its_picture_is_refused(server, prompt):
    prompt["40"] = load_depth("depth.npy")
    assert "Connect Load Panorama" in server.run(needed_for(prompt, "7"))[-1]["data"]["exception_message"]


def test_a_file_outside_the_input_folder_is_not_read(server, prompt):
    outside = save(server.base / "outside.png", IMAGE)
    for name in "../outside.png", str(outside):
        assert server.run(changed(needed_for(prompt, "42"), {"1": {"file": name}}))[-1]["type"] == "rejected"
    (link := server.base / "input/link.png").symlink_to(outside)
    ending = server.run(changed(needed_for(prompt, "42"), {"1": {"file": link.name}}))[-1]
    link.unlink()
    assert "outside ComfyUI's input folder" in ending["data"]["exception_message"]


def test_a_file_past_the_upload_cap_is_read(server, prompt):
    Image.fromarray(IMAGE).resize((8448, 4224), Image.Resampling.NEAREST).save(file := server.base / "input/large.tif")
    assert file.stat().st_size > 100 * 2**20
    changes = {"1": {"file": file.name, "width": 256}, "42": {"filename_prefix": "loaded/large"}}
    succeed(server, changed(needed_for(prompt, "42"), changes))
    file.unlink()
    np.testing.assert_array_equal(Image.open(server.base / "output/loaded/large_00001_.png"), IMAGE)


def test_a_stereo_pair_from_load_image_is_not_taken_silently(server, prompt):
    save(server.base / "input/pair.png", np.vstack([IMAGE, IMAGE])[::2])
    prompt |= {"1": node("LoadImage", image="pair.png"), "43": node("PreviewAny", source=["2", 0])}
    prompt["40"] = load_depth("ground")
    events = succeed(server, needed_for(prompt, "43"))
    assert any("stereo pair" in event["data"] for event in events if event["type"] == "text")
