"""Every node, in a real ComfyUI server on the CPU, timed by its events. The peak is the whole server's.

At the small size, the nodes that need networks run too, on the tests' tiny ones.
"""

import shutil
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import inputs
import numpy as np
import psutil
import pytest
from measure import COMPILED, REPOSITORY, ROOM, WIDTHS, Row, most, watching
from PIL import Image

from panoroam.core.depth.depth import invert

import stand_ins
from comfy_server import serve
from graphs import changed, needed_for, node, shipped, small

STEPS, FRAMES = 30, 5
DETAILS = {"FitSplats": f", {STEPS} steps", "VideoToSplats": f", {STEPS} steps", "RenderVideo": f", {FRAMES} frames"}
STOCK = {"LoadPanorama": "LoadImage", "SaveVideo": "SaveVideo", "SplatExport": "SplatToFile3D"}  # ComfyUI's own


def shown(prompt, *keys):
    """With an output after each of these nodes, or they would not run."""
    return prompt | {f"9{key}": node("PreviewAny", source=[key, 0]) for key in keys}


def plain_workflow(size, folder, into):
    """The nodes that need no model."""
    (picture, depth), (video, asked, _) = inputs.panorama(folder, size), inputs.walk(folder, size)
    for file in picture, depth, video:
        shutil.copy(file, into)
    inverse, width = invert(np.load(depth)), WIDTHS[size]
    Image.fromarray(np.uint8(255 * inverse / inverse.max())).save(into / "grey.png")
    edits = {"1": {"seed": ROOM, "width": min(width, 4096)}, "2": {"panorama": ["30", 0], "depth": ["31", 0]}}
    edits |= {"5": {"steps": STEPS}, "6": {"width": width, "frames": FRAMES}}
    lifting = {"video": ["36", 0], "trajectory": ["37", 0]}
    prompt = changed(shipped("scene_without_downloads"), edits) | {
        "30": node("PanoRoamLoadPanorama", file=picture.name),
        "31": node("PanoRoamLoadDepth", file=depth.name),
        "32": node("LoadImage", image="grey.png"),
        "33": node("PanoRoamDepthFromImage", image=["32", 0]),
        "34": node("PanoRoamViewer", a=["30", 0]),
        "35": node("PanoRoamSceneGraph", surface=["2", 0], objects="geometry"),
        "36": node("LoadVideo", file=video.name),
        "37": node("PanoRoamTrajectoryEditor", path=asked.read_text("utf-8"), surface=["2", 0]),
        "38": node("PanoRoamVideoToSplats", **lifting, steps=STEPS),
        "39": node(
            "PanoRoamSharpenVideo",
            video=["36", 0],
            panorama=["30", 0],
            depth=["38", 2],
            trajectory=["38", 1],
            width=inputs.WALKS[size][0],
        ),
        "40": node("PanoRoamSaveVideo", video=["36", 0]),
        "41": node("LoadImage", image=picture.name),
        "42": node(
            "SaveVideo", video=["36", 0], **{"codec": "h264", "codec.encoding": "re-encode", "codec.encoding.crf": 17}
        ),
        "43": node("SplatToFile3D", splat=["5", 0]),
    }
    return shown(prompt, "1", "33", "35", "41", "43")


def learned_workflows(with_video):
    yield shown(needed_for(small("scene_from_photo", "photo"), "18"), "18")
    yield shown(needed_for(small("scene_from_panorama", "moge"), "18"), "18")
    if with_video:
        prompt = small("video_preview_and_refine", "video")
        wanted = "model", "positive", "negative", "vae", "panorama", "width"
        prompt["30"] = node("PanoRoamWalkConditioning", **{name: prompt["5"]["inputs"][name] for name in wanted})
        yield shown(needed_for(prompt, "9", "14", "30"), "9", "14", "30")


def with_defaults(prompt, schemas):
    def default(kind, options):
        return options.get("default", options["options"][0] if kind == "COMBO" else "")

    for part in prompt.values():
        for name, schema in schemas[part["class_type"]]["input"]["required"].items():
            if name not in part["inputs"]:
                part["inputs"][name] = default(*schema)
    return prompt


def costs(server, pid, prompt):
    """The seconds and peak memory of each kind of node; of the slowest, if there are several."""
    marks, found = [], {}
    server.request("/free", {"free_memory": True})  # which forgets the nodes' results too
    time.sleep(0.5)
    with watching(pid) as samples:
        ending = server.run(prompt, lambda event: marks.append((time.time(), event)))[-1]
    if ending["type"] != "execution_success":
        raise RuntimeError(str(ending)[:2000])
    starts = [(moment, event["data"]["node"]) for moment, event in marks if event["type"] == "executing"]
    for (start, key), (end, _) in pairwise([*starts, (marks[-1][0], None)]):
        kind = prompt[key]["class_type"]
        found[kind] = max(found.get(kind, (0,)), (end - start, most(samples, start - 0.1, end)))
    return found


def session(size, folder, base):
    with_video, found = False, {}
    if size == "small":
        with suppress(pytest.skip.Exception):  # the video networks' test weights are not in the repository
            stand_ins.save_video_models(base)
            with_video = True
        stand_ins.save_stock_models(base / "models")
        stand_ins.save_scene_models(base)
    with serve(REPOSITORY / ".comfyui", REPOSITORY, base) as server:
        prompts = [(plain_workflow(size, folder, base / "input"), f"{WIDTHS[size]} wide")]
        if size == "small":
            stand_ins.save_inputs(base / "input", inputs.panorama(folder, size))
            prompts += [(prompt, "tiny") for prompt in learned_workflows(with_video)]
        schemas, pid = server.request("/object_info"), psutil.Process().children()[-1].pid
        for prompt, given in prompts:
            cold, warm = (costs(server, pid, with_defaults(prompt, schemas)) for _ in range(2))
            for kind in (kind for kind in cold if kind.startswith("PanoRoam")):
                name, (taken, peak) = kind.removeprefix("PanoRoam"), cold[kind]
                source = "{1} frames {0} wide".format(*inputs.WALKS[size]) if "36" in _sources(prompt, kind) else given
                row = Row(
                    f"{schemas[kind]['display_name']} node", source + DETAILS.get(name, ""), taken, warm[kind][0], peak
                )
                if STOCK.get(name) in warm:
                    row.baseline = f"ComfyUI's {schemas[STOCK[name]]['display_name']}", warm[STOCK[name]][0]
                found.setdefault(kind, row)
    missed = [kind for kind in schemas if kind.startswith("PanoRoam") and kind not in found and size == "small"]
    return [*found.values(), *(Row(f"{schemas[kind]['display_name']} node", note="unmeasured") for kind in missed)]


def _sources(prompt, kind):
    return [part["inputs"].get("video", [None])[0] for part in prompt.values() if part["class_type"] == kind]


def rows(size, device, folder):
    """A session that compiled kernels does not count."""
    for _ in range(2):
        with TemporaryDirectory() as base:
            found = session(size, folder, Path(base))
            if COMPILED not in Path(base, "log.txt").read_text("utf-8", "replace"):
                break
    yield from found
