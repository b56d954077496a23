"""The shipped workflows in API form, and ways to change and run them."""

import json

import numpy as np

from conftest import REPOSITORY

TEMPLATES = sorted(file.stem for file in (REPOSITORY / "workflows").glob("*.json"))
TURN = np.linspace(0, 2 * np.pi, 17)
WALK = 0.3 * np.stack([1 - np.cos(TURN), 0 * TURN, np.sin(TURN)], 1)  # the loop that walk.mp4 was ray-cast along


def shipped(name):
    return json.loads((REPOSITORY / f"workflows/api/{name}.json").read_text("utf-8"))


def node(kind, **inputs):
    return {"class_type": kind, "inputs": inputs}


def changed(prompt, changes):
    """A copy, with other inputs for some of the nodes that it has."""
    return {key: node(part["class_type"], **part["inputs"] | changes.get(key, {})) for key, part in prompt.items()}


def needed_for(prompt, *keys):
    """Only those nodes, and all that feeds them."""
    kept = {}
    for key in keys:
        links = [value[0] for value in prompt[key]["inputs"].values() if isinstance(value, list)]
        kept |= {key: prompt[key]} | needed_for(prompt, *links)
    return kept


def succeed(server, prompt):
    events = server.run(prompt)
    assert events[-1]["type"] == "execution_success", events[-1]
    return events


def results(events, key):
    """What a node gave the page to show."""
    return next(e["data"]["output"] for e in events if e["type"] == "executed" and e["data"]["node"] == key)


def small(name, prefix):
    """A shipped workflow at a size for tests. Two stock nodes, MoGe's, give way to one that knows the true depth."""
    prompt = shipped(name)
    drawn = json.dumps({"closed": True, "points": WALK[:-1].tolist()})
    by_kind = {
        "CLIPLoader": {"type": "stable_diffusion"},
        "EmptyFlux2LatentImage": {"width": 96, "height": 64},
        "KSampler": {"steps": 1},
        "LoadImage": {"image": "room.png"},
        "PanoRoamLoadPanorama": {"file": "room.png"},
        "PanoRoamPlacePhoto": {"width": 128},
        "PanoRoamPlanPath": {"mode.lookouts": 1} if name.startswith("scene") else {},
        "PanoRoamTrajectoryEditor": {} if name.startswith("scene") else {"path": drawn},
        "PanoRoamMotionInpaint": {"stops": 1},
        "PanoRoamFitSplats": {"steps": 1},
        "PanoRoamVideoToSplats": {"steps": 1},
        "PanoRoamSharpenVideo": {"width": 384},
        **{
            f"PanoRoam{stage}": {"width": 64, "steps": 1}
            for stage in ("RealtimePreviewer", "PreviewSampler", "RefineSampler")
        },
    }
    for key, part in prompt.items():
        part["inputs"] |= by_kind.get(part["class_type"], {})
        if "filename_prefix" in part["inputs"]:
            part["inputs"]["filename_prefix"] = f"{prefix}/{key}"
        if part["class_type"] == "MoGePanoramaInference":
            prompt[key] = node("Moge", file="room.npy")
    return prompt


def with_a_real_walk(prompt):
    """Random video models make noise, which cannot be lifted: the loop's second half gets a ray-cast walk instead."""
    return changed(prompt, {key: {"video": ["99", 0]} for key in ("23", "25")}) | {
        "99": node("LoadVideo", file="walk.mp4")
    }
