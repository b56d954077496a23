"""Cancel stops each long node in the middle of its work, and leaves it able to run again."""

import time

import pytest

from graphs import changed, needed_for, node, small, succeed, with_a_real_walk

pytestmark, pytest_plugins = pytest.mark.comfyui, "stand_ins"


def scene():
    return small("scene_from_panorama", "cancel") | {
        "40": node("PanoRoamDemoRoom", seed=0, width=128),
        "41": node("PanoRoamEstimateDepth", panorama=["1", 0], model="default", camera_height=1.4),
        "42": node(
            "PanoRoamRenderVideo",
            splat=["23", 0],
            trajectory=["26", 0],
            **{"width": 64, "frames": 1, "fps": 30, "filename_prefix": "cancel/42"},
        ),
        "43": node(
            "PanoRoamSceneGraph",
            surface=["19", 0],
            **{"objects": "server", "objects.segmenter": "default", "objects.labeller": "default"},
            **{"salient": 1, "json": ""},
        ),
        "44": node("ImageScale", image=["1", 0], upscale_method="area", width=2048, height=1024, crop="disabled"),
        "45": small("scene_from_panorama", "cancel")["21"],
        "46": node("PanoRoamBuildSurface", panorama=["47", 0], depth=["47", 1]),
        "47": node("PanoRoamDemoRoom", seed=0, width=512),
    }


def video():
    return small("video_preview_and_refine", "cancel")


def footage():
    """Long enough for a pass over its frames to take some seconds."""
    return video() | {
        "40": node("RepeatImageBatch", image=["1", 0], amount=801),
        "41": node("CreateVideo", images=["40", 0], fps=30),
    }


def loop():
    return with_a_real_walk(small("video_loop_and_scene", "cancel"))


# The graph, the node in it, and the inputs that make it long.
CASES = {
    "Demo Room": (scene, "40", {"width": 4096}),
    "Estimate Panorama Depth": (scene, "41", {"panorama": ["44", 0]}),
    "Build Surface": (scene, "19", {"panorama": ["44", 0]}),
    "Scene Graph": (scene, "43", {}),
    "Plan Path": (scene, "45", {"surface": ["46", 0]}),
    "Motion Inpaint": (scene, "22", {"stops": 200}),
    "Fit Splats": (scene, "23", {"steps": 100_000}),
    "Render 360 Video": (scene, "42", {"frames": 100_000}),
    "Splat Export": (scene, "24", {"max_splats": 20_000, "steps": 1000}),
    "Realtime Previewer": (video, "14", {"steps": 4, "width": 256}),
    "Preview Sampler": (video, "5", {"steps": 1000}),
    "Refine Segmenter": (footage, "8", {"video": ["41", 0], "speed": 1}),
    "Refine Sampler": (video, "9", {"steps": 1000}),
    "Save 360 Video": (footage, "6", {"video": ["41", 0]}),
    "360 Viewer": (footage, "16", {"a": ["41", 0]}),
    "Video to Splats": (loop, "23", {"steps": 100_000}),
    "Sharpen 360 Video": (loop, "25", {"width": 2048}),
}


@pytest.mark.parametrize("name", CASES)
def test_cancel_stops_it_at_once_and_the_next_run_works(server, name):
    build, key, long = CASES[name]
    prompt, asked = build(), []
    prompt["98"] = node("PreviewAny", source=[key, 0])  # only what leads to an output is run
    ends = prompt[key]["class_type"] in ("PanoRoamSaveVideo", "PanoRoamViewer")

    def cancel(event):
        if event["type"] == "progress" and event["data"]["node"] == key and not asked:
            server.request("/interrupt", {})
            asked.append(time.monotonic())

    before = set(server.base.glob("output/cancel/*"))
    for _ in range(3):  # a first step can include compiling numba's kernels, which is done once
        asked.clear()
        events = server.run(needed_for(changed(prompt, {key: long}), key if ends else "98"), cancel)
        assert (events[-1]["type"], events[-1]["data"]["node_id"]) == ("execution_interrupted", key)
        if (waited := time.monotonic() - asked[0]) < 10:
            break
    print(f"{name} stopped after {waited:.2f} s")
    assert waited < 10
    assert set(server.base.glob("output/cancel/*")) == before
    assert not list(server.base.glob("output/panoroam/work/.*")) + list(server.base.glob("temp/.*"))
    succeed(server, needed_for(prompt, key if ends else "98"))
