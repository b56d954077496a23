"""Trimmed, assembled and masked VIDEO in a real ComfyUI."""

import av
import numpy as np
import pytest
from pictures import IMAGE, save
from test_comfyui_pictures import load_depth
from test_lift_mask import MASK, RAYS, ROOM, ROWS, WALK, planted

from panoroam.core.trajectory.trajectory import Trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video

from graphs import node, results, succeed

pytestmark, pytest_plugins = pytest.mark.comfyui, "stand_ins"
PLACES = WALK[:9]
PAIR = np.vstack([IMAGE[::2], np.roll(IMAGE[::2], 2, 1)])


@pytest.fixture(scope="module")
def given(server):
    np.save(server.base / "input/footage.npy", ROOM.distance(PLACES[0], RAYS))
    save(server.base / "input/carrier.png", MASK * np.uint8(255))
    save(server.base / "input/footage.png", ROOM.picture(PLACES[0], ROWS).image)
    path = {"mode": "points", "mode.json": Trajectory(PLACES, timing="frames").to_json()}
    return {
        "depth": load_depth("footage.npy"),
        "trajectory": node("PanoRoamPlanPath", **path),
        "panorama": node("LoadImage", image="footage.png"),
    }


def sharpening(given, **nodes):
    links = {name: [name, 0] for name in (*given, "video")}
    return given | nodes | {"out": node("PanoRoamSharpenVideo", **links, width=0, filename_prefix="footage/a")}


def trimmed(file, start, duration):
    trim = node("Video Slice", video=["whole", 0], start_time=start, duration=duration, strict_duration=False)
    return {"whole": node("LoadVideo", file=file), "video": trim}


def test_a_trimmed_video_keeps_its_pixels_shape_and_the_frames_that_comfyui_would(server, given):
    with av.open(str(server.base / "input/oblong.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, width=128, height=128, pix_fmt="yuv420p")
        stream.codec_context.sample_aspect_ratio = 2
        for level in range(0, 200, 20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((128, 128, 3), level, np.uint8))))
        container.mux(stream.encode())
    (shown,) = results(succeed(server, sharpening(given, **trimmed("oblong.mp4", 0.3, 0.35))), "out")["images"]
    video = read_video(server.base / "output/footage" / shown["filename"])
    np.testing.assert_allclose([frame.mean() for frame in video.frames()], [60, 80, 100, 120], atol=5)


def test_a_stereo_pair_is_named_though_trimmed_or_made_of_images(server, given):
    write_video([PAIR] * 4, server.base / "input/pair.mp4", 10, view="flat")
    save(server.base / "input/eyes.png", PAIR)
    made = {"eyes": node("LoadImage", image="eyes.png"), "video": node("CreateVideo", images=["eyes", 0], fps=10)}
    for nodes in trimmed("pair.mp4", 0.1, 0), made:
        assert "top-bottom" in server.run(sharpening(given, **nodes))[-1]["data"]["exception_message"]


def test_sharpening_refuses_depth_that_was_not_turned_with_its_picture(server, given):
    write_video([IMAGE], server.base / "input/still.mp4", 10)
    settings = {"heading": 90, "tripod": 0, "level": "tags", "exposure": 0, "projection": "auto", "width": 256}
    turned = node("PanoRoamLoadPanorama", file="footage.png", **settings)
    prompt = sharpening(given, video=node("LoadVideo", file="still.mp4"), panorama=turned)
    assert "lies as in its file" in server.run(prompt)[-1]["data"]["exception_message"]


def test_what_is_masked_leaves_no_trace_in_the_splats(server, given):
    pictures = [ROOM.picture(place, ROWS).image for place in PLACES]
    links = {name: [name, 0] for name in ("video", "trajectory", "depth", "mask")}
    settings = {"preset": "draft", "camera_height": 1.4, "steps": 0, "max_splats": 50_000, "seed": 0}
    for seed in 0, 1:
        frames = [planted(picture, seed) for picture in pictures]
        write_video(frames, server.base / f"input/carried{seed}.mp4", 30, lossless=True)
        nodes = {
            "video": node("LoadVideo", file=f"carried{seed}.mp4"),
            "mask": node("LoadImageMask", image="carrier.png", channel="red"),
            "lift": node("PanoRoamVideoToSplats", **links, **settings),
            "out": node(
                "PanoRoamSplatExport", splat=["lift", 0], filename_prefix="carried/a", target="any", format="ply"
            ),
        }
        succeed(server, given | nodes)
    first, second = (file.read_bytes() for file in server.base.glob("output/carried/*.ply"))
    assert first == second
