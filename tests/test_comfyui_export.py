"""Splat Export in a real ComfyUI, fed and read back by ComfyUI's own nodes."""

import numpy as np
import pycolmap
import pytest
import trimesh
from plyfile import PlyData

from comfy_server import serve
from conftest import REPOSITORY, required
from splat_room import Cloud, splat_transform, write_room

pytestmark = pytest.mark.comfyui


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(required(REPOSITORY / ".comfyui"), REPOSITORY, tmp_path_factory.mktemp("comfy")) as running:
        write_room(running.base / "input/room.ply")
        yield running


def export(server, prefix, ending="execution_success", **inputs):
    """Export the room, and save as `back/PREFIX` what ComfyUI makes of the node's output."""
    nodes = [
        ("Load3DAdvanced", {"model_file": "room.ply", "viewport_state": "", "width": 8, "height": 8}),
        ("File3DToSplat", {"model_3d": ["0", 0]}),
        ("PanoRoamSplatExport", {"splat": ["1", 0], "filename_prefix": prefix, **inputs}),
        ("File3DToSplat", {"model_3d": ["2", 0]}),
        ("PanoRoamSplatExport", {"splat": ["3", 0], "filename_prefix": f"back/{prefix}"}),
    ]
    events = server.run({str(n): {"class_type": name, "inputs": given} for n, (name, given) in enumerate(nodes)})
    assert events[-1]["type"] == ending, events[-1]
    return server.base / "output"


def test_a_target_turns_the_file_but_not_the_preview(server):
    output, room = export(server, "unity", target="unity"), Cloud(server.base / "input/room.ply")
    assert PlyData.read(output / "unity_00001_.ply")["vertex"].data.itemsize == 248
    np.testing.assert_allclose(Cloud(output / "unity_00001_.ply").means, room.means * [1, -1, 1], atol=1e-4)
    np.testing.assert_allclose(Cloud(output / "back/unity_00001_.ply").means, room.means, atol=1e-4)


def test_fewer_splats_reach_comfyui_and_playcanvas_alike(server, tmp_path):
    output = export(server, "web", target="web", max_splats=20_000, steps=2)
    theirs = Cloud(splat_transform(output / "web_00001_.spz", tmp_path / "a.ply"))
    assert len(theirs.means) == 20_000
    np.testing.assert_allclose(Cloud(output / "back/web_00001_.ply").means, theirs.means, atol=1e-4)


def test_a_mesh_a_data_set_and_a_page_are_numbered_in_turn(server):
    export(server, "room", format="mesh", max_triangles=3000)
    export(server, "room", format="dataset", stops=1, size=32)
    output = export(server, "room", format="html", title="<b>")
    assert 1000 < len(trimesh.load(output / "room_00001_.glb").to_mesh().faces) <= 3000
    assert pycolmap.Reconstruction(output / "room_00002_/sparse/0").num_images() == 6
    assert "<title>&lt;b&gt;</title>" in (output / "room_00003_.html").read_text("utf-8")


def test_a_data_set_stays_in_the_output_folder(server):
    export(server, "../outside", "execution_error", format="dataset")
    assert not list(server.base.glob("outside*"))
