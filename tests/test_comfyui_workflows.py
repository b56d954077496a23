"""The shipped workflows, headless, and what the nodes say of themselves."""

import json

import numpy as np
import pytest
from PIL import Image
from plyfile import PlyData

from conftest import REPOSITORY
from graphs import TEMPLATES, WALK, changed, needed_for, results, shipped, small, succeed, with_a_real_walk
from test_video import decode

pytestmark, pytest_plugins = pytest.mark.comfyui, "stand_ins"
HELP = REPOSITORY / "comfy_nodes/web/docs"


def inputs_of(sections):
    """Each name and its options, with those inside a dynamic combo."""
    for name, (kind, options) in (sections.get("required", {}) | sections.get("optional", {})).items():
        yield name, options
        if kind == "COMFY_DYNAMICCOMBO_V3":
            for choice in options["options"]:
                yield from inputs_of(choice["inputs"])


def test_every_node_has_a_description_tooltips_and_a_help_page(server):
    ours = {name: node for name, node in server.request("/object_info").items() if name.startswith("PanoRoam")}
    assert {file.stem for file in HELP.iterdir()} == set(ours)
    for name, node in ours.items():
        page, tooltips = (
            (HELP / f"{name}.md").read_text("utf-8"),
            [o.get("tooltip") for _, o in inputs_of(node["input"])],
        )
        assert node["description"], name
        assert all(tooltips), name
        assert page.startswith(f"# {node['display_name']}\n")
        assert 25 < len(page.split()) < 400, name
        assert not [text for text in (node["description"], *tooltips) if len(text) > 30 and text in page]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_is_valid_as_it_is_shipped_and_says_where_its_models_are(server, name):
    def stop(event):
        if event["type"] == "executing":
            server.request("/interrupt", {})

    assert (ending := server.run(shipped(name), stop)[-1])["type"] != "rejected", ending
    assert name in server.request("/workflow_templates")["PanoRoam"]
    Image.open(REPOSITORY / f"workflows/{name}.jpg").load()
    nodes = json.loads((REPOSITORY / f"workflows/{name}.json").read_text("utf-8"))["nodes"]
    assert "MarkdownNote" in {node["type"] for node in nodes}
    for node in nodes:
        values, models = node.get("widgets_values", []), node["properties"].get("models", [])
        assert "randomize" not in values  # each run would then start from the beginning
        files = [value for value in values if str(value).endswith((".safetensors", ".ckpt", ".pt"))]
        assert files == [model["name"] for model in models] == [model["url"].rsplit("/")[-1] for model in models]
        assert all((server.base / "models" / model["directory"] / model["name"]).exists() for model in models)


def rerun(server, prompt, changes):
    """The nodes that run again after a change."""
    return {e["data"]["node"] for e in succeed(server, changed(prompt, changes)) if e["type"] == "executing"} - {None}


def output(server, name, key, suffix):
    return server.base / f"output/{name}/{key}_00001_{suffix}"


@pytest.mark.parametrize("name", ["scene_from_panorama", "scene_from_photo"])  # text: test_comfyui_learned.py
def test_a_scene_template_ends_in_the_splat_viewer_and_a_late_change_is_cheap(server, name):
    prompt = small(name, name)
    assert results(succeed(server, prompt), "27")["result"]
    assert PlyData.read(output(server, name, 24, ".ply"))["vertex"].count > 2000
    assert rerun(server, prompt, {"24": {"format": "spz"}}) == {"24", "27"}
    assert rerun(server, prompt, {"23": {"steps": 0}}) == {"23", "24", "27"}
    path = json.dumps({"points": [[0, 0, 0], [0.02, 0, 0]]})
    assert rerun(server, prompt, {"26": {"path": path}}) == {"26", "22", "23", "24", "27"}


def test_realtime_preview_and_refine_each_end_in_a_viewer(server):
    prompt = small("video_preview_and_refine", "stages")
    events = succeed(server, prompt)
    shown = [results(events, key)["panoroam_views"][0]["panes"] for key in ("15", "16", "17")]
    assert [[pane["frames"] for pane in panes] for panes in shown] == [[81], [81], [81, 161]]
    assert len(decode(output(server, "stages", 10, ".mp4"))) == 161
    assert rerun(server, prompt, {"8": {"redo": "2=9"}}) == {"8", "9", "10", "17"}


def test_the_loop_is_generated_and_a_ray_cast_one_is_lifted_and_sharpened(server):
    prompt = changed(with_a_real_walk(small("video_loop_and_scene", "loop")), {"8": {"segments": 1}})
    events = succeed(server, prompt)
    assert len(decode(output(server, "loop", 10, ".mp4"))) == 81
    assert decode(output(server, "loop", 25, ".mp4")).shape == (len(WALK), 192, 384, 3)
    assert results(events, "27")["result"]
    made = PlyData.read(output(server, "loop", 24, ".ply"))["vertex"].data
    below = (made["y"] > 0) & (np.hypot(made["x"], made["z"]) < 0.5)
    assert np.median(made["y"][below]) == pytest.approx(1.4, abs=0.1)
    assert rerun(server, needed_for(prompt, "27"), {"24": {"format": "spz"}}) == {"24", "27"}
