"""The `standard` preset from a 2048 x 1024 panorama, with random networks.

On a GPU they have their full sizes, and the time and the memory count. On a CPU they are tiny, and only the passes do.
Random networks find nothing, so each runs and its answer is then replaced by a plausible one: the room's true depth, a
fixed graph, and discs for masks.
"""

import json
import math
import os
import time
from collections import Counter

import numpy as np
import torch
from measure import ROOM, Row

from panoroam.core.base.device import half_precision
from panoroam.core.base.settings import PRESETS
from panoroam.core.depth.estimate import FOV
from panoroam.core.jobs.scene import build_scene
from panoroam.core.jobs.scene_inputs import Inputs
from panoroam.core.jobs.scene_options import SceneOptions
from panoroam.core.jobs.shelf import Shelf
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import icosahedron

from random_models import save_scene_models

REPLY_TOKENS = 400
PAPER = {  # for its 24 views
    "depth passes": 25 * 20 * 2,  # depth and normals
    "depth fitting steps": 25 * 2000,
    "inpainting UNet passes": 24 * 6 * 30 * 2,  # at most
    "upscaled megapixels": round(24 * 2048 * 1024 / 1e6),  # each through 20 steps of a diffusion model
    "splat fitting steps": 5000,
}
room, counts = generate_room(ROOM), Counter({"depth fitting steps": 0})


def random_vlm(device, full):
    from transformers import Qwen3VLConfig, Qwen3VLForConditionalGeneration

    text = {"hidden_size": 2560, "intermediate_size": 9728, "num_hidden_layers": 36, "num_attention_heads": 32}
    vision = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096, "deepstack_visual_indexes": [5, 11, 17]}
    if not full:
        text = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 8}
        vision = {"depth": 1, "hidden_size": 64, "intermediate_size": 16, "deepstack_visual_indexes": [0]}
    config = Qwen3VLConfig(
        text_config=text | {"num_key_value_heads": 8, "head_dim": 128},
        vision_config=vision | {"out_hidden_size": text["hidden_size"], "num_heads": 16},
        tie_word_embeddings=True,
    )
    with device:
        return Qwen3VLForConditionalGeneration._from_config(config, dtype=half_precision(device))


class Plausible(Shelf):
    def depth(self):
        model = super().depth()

        def answer(views, fov):
            first, found = "depth passes" not in counts, model(views, fov)
            counts["depth passes"] += len(views)
            if not first:
                return found
            cameras = icosahedron(views.shape[1], math.tan(math.radians(FOV) / 2))
            along = np.array([room.distance(np.zeros(3), c.rays()) * (c.rays() @ c.axes[2]) for c in cameras])
            return torch.tensor(np.divide(1, along, out=np.zeros_like(along), where=along > 0))

        answer.kind = model.kind
        return answer

    def describer(self, server):
        network = random_vlm(self.device, self.device.type == "cuda")

        def answer(image, question):
            config, (rows, columns) = network.config, (side // 16 for side in image.shape[:2])
            ids = [config.vision_start_token_id, *[config.image_token_id] * (rows * columns // 4), *[1] * 120]
            with self.device:
                ids, pixels = torch.tensor([ids]), torch.randn(rows * columns, 1536, dtype=network.dtype)
                picture = {"pixel_values": pixels, "image_grid_thw": torch.tensor([[1, rows, columns]])}
            picture["mm_token_type_ids"] = (ids == config.image_token_id).int()
            network.generate(ids, **picture, min_new_tokens=REPLY_TOKENS, max_new_tokens=REPLY_TOKENS, do_sample=False)
            counts["VLM tokens"] += REPLY_TOKENS
            return json.dumps({"objects": ["sofa", "table", "plant", "lamp"]})

        return answer

    def segmenter(self):
        model = super().segmenter()

        def answer(image, points, size):
            model(image, points, size)
            counts.update({"SAM pictures": 1, "SAM prompts": len(points)})
            grid = np.stack(np.meshgrid(*[np.linspace(0, 1, size)] * 2), -1)
            return np.linalg.norm(grid - points[:15, None, None], axis=-1) < 0.03, np.ones(len(points[:15]))

        return answer

    def painter(self, settings, tick):
        painter = super().painter(settings, tick)
        painter.pipeline.unet.register_forward_hook(
            lambda _, given, __: counts.update({"inpainting UNet passes": len(given[0])})
        )
        return painter

    def upscaler(self):
        model = super().upscaler()

        def answer(pixels):
            counts["upscaled megapixels"] += pixels[0, 0].numel() / 1e6
            return model(pixels)

        return answer


def rows(size, device, folder):
    settings, models = PRESETS["standard"], folder / "standard-models"
    given = Inputs(room.panorama(np.zeros(3), 1024)[0], asked=SceneOptions(prompt="a living room"))
    save_scene_models(models, device.type == "cuda", side=512)
    os.environ["PANOROAM_MODELS"] = str(models)
    start = time.perf_counter()
    report = build_scene(given, settings, Plausible(device, {"vlm": str(models)})).result.report
    taken, stages = time.perf_counter() - start, report["stages"]
    counts["splat fitting steps"] = settings.fit.steps
    work = (f"{name} {n:,.0f}" + (f" (paper: {PAPER[name]:,})" if name in PAPER else "") for name, n in counts.items())
    peak = 1e9 * max(cost.get("peak_gpu_gb", cost["peak_ram_gb"]) for cost in stages.values())
    networks = "full-size networks; peak is the GPU's" if device.type == "cuda" else "tiny networks"
    note = "; ".join([*(f"{name} {cost['seconds']:.0f} s" for name, cost in stages.items()), *work])
    yield Row("The `standard` preset", f"2048 wide, {networks}", taken, peak=peak, note=note)
