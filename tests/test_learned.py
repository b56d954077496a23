"""The learned stages of a scene, on tiny random models of the default classes, and on stand-ins with known answers."""

import json

import numpy as np
import pytest
import torch
from pictures import load
from PIL import Image
from plyfile import PlyData
from safetensors.torch import save_file
from typer.testing import CliRunner

import panoroam
from panoroam.cli.commands import app
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import PaintSettings, PhotoSettings
from panoroam.core.graph.graph import SceneGraph
from panoroam.core.inpaint import classical
from panoroam.core.inpaint.faces import FaceFill
from panoroam.core.inpaint.inpainter import Canvas
from panoroam.core.inpaint.motion import MotionPainter, MotionUNet
from panoroam.core.inpaint.upscale import upscale
from panoroam.core.panorama.generate import _tie
from panoroam.core.panorama.photo import Photo
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.surface.holes import Holes
from panoroam.core.surface.surface import View

import random_models
from test_graph import AUTHORS, vlm_server
from test_video import decode, flags

CPU = torch.device("cpu")


@pytest.fixture(scope="module", autouse=True)
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiny models")
    random_models.save_scene_models(root)
    random_models.save_generator(random_models.place(root, "generator"), random_models.place(root, "lora"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PANOROAM_MODELS", str(root))
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(root / "empty"))
        yield root


def command(*arguments, **options):
    return CliRunner().invoke(app, [*map(str, arguments), *flags(options)])


# Whole scenes


def test_a_prompt_becomes_a_scene(tmp_path, monkeypatch):
    options = {"preset": "standard", "objects": "server", "pano_width": 256, "pano_steps": 2, "stops": 2, "steps": 4}
    with vlm_server(monkeypatch, json.dumps(AUTHORS)) as requests:
        result = command("scene", prompt="a room", out=tmp_path, **options)
    assert result.exit_code == 0, result.output
    assert "a room" in requests[0][2]["messages"][0]["content"][1]["text"]
    assert Image.open(tmp_path / "panorama.png").size == (512, 256)
    assert PlyData.read(tmp_path / "scene.ply")["vertex"].count > 10_000
    assert "sofa" in json.loads((tmp_path / "graph.json").read_text())["objects"]
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["models"].keys() == {
        "generator",
        "lora",
        "upscaler",
        "depth",
        "vlm",
        "segmenter",
        "labeller",
        "inpainter",
    }
    assert any("base inpainting model" in note for note in report["notes"])
    assert "s3cret" not in json.dumps(report)
    assert str(tmp_path.parent) not in json.dumps(report)


def test_a_generated_panorama_outlives_bad_input_and_a_failing_server(tmp_path, monkeypatch):
    options = {"prompt": "a room", "depth": "ground", "pano_width": 128, "pano_steps": 1, "out": tmp_path / "out"}
    (tmp_path / "underground.json").write_text('{"points": [[0, 0, 0], [0, -5, 0]]}')
    assert command("scene", path=tmp_path / "underground.json", **options).exit_code == 2
    assert [file.name.partition("-")[0] for file in tmp_path.glob("out/*/*")] == ["panorama"]
    with vlm_server(monkeypatch, "", 401):
        for prompt, resumed in ("a room", True), ("a hall", False):
            failed = command("scene", objects="server", **options | {"prompt": prompt})
            assert ("answered 401" in failed.stderr, "panorama stage is already done" in failed.stderr) == (
                True,
                resumed,
            )


def test_what_was_painted_round_a_photo_is_still_invented_when_read_again(tmp_path, monkeypatch):
    monkeypatch.setattr("panoroam.core.jobs.scene._explore", lambda surface, *_: (surface, {}))
    Image.new("RGB", (60, 40), "red").save(tmp_path / "photo.png")
    options = {"photo": tmp_path / "photo.png", "fov": 90}
    panoroam.pano(out=tmp_path / "pano.jpg", width=128, steps=1, **options)
    panoroam.scene(out=tmp_path, depth="ground", pano_width=128, pano_steps=1, planner="ring", steps=0, **options)
    for name in "pano.jpg", "panorama.png":
        seen = np.flatnonzero(~load(tmp_path / name).panorama.missing[32])
        assert seen.tolist() == list(range(48, 80))  # a quarter of the horizon


def test_a_plain_panorama_needs_only_the_depth_model(box_files, tmp_path):
    assert panoroam.scene(box_files[0], out=tmp_path, stops=1, steps=0)["models"].keys() == {"depth"}


def test_painted_holes_are_marked_invented_and_can_be_tinted(tmp_path, monkeypatch):
    def paint_green(self, images, masks, prompts, motion):
        asked.extend(prompts)
        return np.where(masks[..., None], np.uint8([0, 255, 0]), images)

    asked = []
    monkeypatch.setattr(MotionPainter, "__call__", paint_green)
    panoroam.demo(out=tmp_path, width=256, steps=0, frames=1)
    graph = json.loads((tmp_path / "graph.json").read_text())
    graph["objects"]["sofa"], graph["major"] = graph["objects"].pop("object 1") | {"attributes": ["red"]}, ["sofa"]
    (tmp_path / "graph.json").write_text(edited := json.dumps(graph))
    given = {"depth": tmp_path / "depth.npy", "graph": tmp_path / "graph.json", "visit": "sofa", "force": True}
    panoroam.scene(tmp_path / "panorama.png", out=tmp_path, fill="motion", stops=2, steps=3, **given)
    assert set(asked) == {"red sofa"}
    assert (tmp_path / "graph.json").read_text() == edited

    panoroam.export(tmp_path / "scene.ply", out=tmp_path / "copy.ply")
    splats = PlyData.read(tmp_path / "copy.ply")["vertex"]
    green = (splats["f_dc_1"] > 1.4) & (splats["f_dc_0"] < -1.4)
    assert green.sum() > 50
    assert splats["nx"][green].all()
    assert 0.2 < (splats["nx"] == 0).mean() < 1
    for name in "plain", "tinted":
        options = {"width": 256, "frames": 2, "length": 1.2, "tint_invented": name == "tinted"}
        panoroam.render(tmp_path / "copy.ply", path="left", out=tmp_path / f"{name}.mp4", **options)
    changed = (np.abs(decode(tmp_path / "plain.mp4") - decode(tmp_path / "tinted.mp4").astype(int)).max(3) > 50).mean(
        (1, 2)
    )
    assert 2 * changed[0] < changed[1] < 0.3  # from the camera, only the rims of patches show


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["scene"], "nothing to start from"),
        (["scene", "--photo", "PANO"], "--fov"),
        (["scene", "--prompt", "a", "--depth", "DEPTH"], "yet to be made"),
        (["scene", "PANO", "--preset", "standard"], "panoroam models fetch vlm"),
        (["scene", "PANO", "--objects", "server"], "PANOROAM_VLM_URL"),
        (["scene", "PANO", "--depth-model", "/no/such/folder"], "no such folder"),
        (["scene", "PANO", "--visit", "sofa", "--planner", "ring"], "only the coverage planner"),
        (["scene", "--prompt", "a", "--visit", "sofa"], "geometry cannot find"),
        (["scene", "--prompt", "a", "--pano-width", "1000"], "multiple of 64"),
    ],
)
def test_bad_input_is_named(box_files, tmp_path, monkeypatch, arguments, message):
    monkeypatch.delenv("PANOROAM_VLM_URL", raising=False)
    result = command(
        *({"PANO": box_files[0], "DEPTH": box_files[1]}.get(part, part) for part in arguments), out=tmp_path / "a"
    )
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert not (tmp_path / "a").exists()


# Panoramas


def test_a_photo_lands_where_its_field_of_view_and_pitch_say():
    photo = np.zeros((300, 400, 3), np.uint8)
    photo[:150, 200:] = 255, 0, 0  # the upper right quarter
    image, known = Photo(photo, PhotoSettings(fov=90)).placed(180)
    assert np.flatnonzero(known[90])[[0, -1]].tolist() == [135, 224]  # 45 degrees either side
    assert np.flatnonzero(known[:, 180])[[0, -1]].tolist() == [53, 126]  # atan(0.75) is 36.9 degrees
    assert [image[place].tolist() for place in ((70, 200), (70, 160), (110, 200), (90, 0))] == [
        [255, 0, 0],
        [0] * 3,
        [0] * 3,
        [0, 255, 0],
    ]
    assert np.flatnonzero(Photo(photo, PhotoSettings(90, 20)).placed(180)[1][:, 180])[[0, -1]].tolist() == [33, 106]


def test_an_outpainted_photo_keeps_its_pixels_and_has_no_seam(tmp_path, monkeypatch):
    from diffusers import AutoencoderKLFlux2

    decoded, decode_latents = [], AutoencoderKLFlux2.decode
    monkeypatch.setattr(
        AutoencoderKLFlux2, "decode", lambda vae, z, **o: decoded.append(z) or decode_latents(vae, z, **o)
    )
    pixels = np.random.default_rng(0).integers(0, 256, (60, 80, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "photo.png")
    options = {"photo": tmp_path / "photo.png", "fov": 80, "pitch": -10, "width": 512, "steps": 3}
    assert command("pano", out=tmp_path / "a.png", **options).exit_code == 0
    made, (placed, known) = np.array(Image.open(tmp_path / "a.png")), Photo(pixels, PhotoSettings(80, -10)).placed(256)
    assert np.array_equal(made[known], placed[known])
    assert torch.equal(decoded[0][..., :4], decoded[0][..., 512 // 8 :])  # sampling wrapped too
    steps = np.abs(made - np.roll(made, 1, 1).astype(int)).mean((0, 2))
    assert steps[0] < 1.2 * np.median(steps[::16])  # against the other borders between tokens
    assert not np.array_equal(made, Image.open(panoroam.pano(out=tmp_path / "b.png", seed=1, **options)))


def test_the_two_ends_of_the_latents_are_one_whatever_their_layout():
    grid = torch.randn(1, 3, 4, 10)
    for first in True, False:
        tied = _tie(grid, 64, 160, 32, first)
        assert torch.equal(tied[..., :2], tied[..., 8:])
        assert torch.equal(tied[..., 2:8], grid[..., 2:8])
        assert torch.equal(_tie(grid.flatten(2).mT, 64, 160, 32, first), tied.flatten(2).mT)


def test_upscaling_wraps_and_tiles_leave_no_trace():
    def smoothing(pixels):  # darkens the borders of whatever it is given, as real models mar them
        return torch.nn.functional.avg_pool2d(pixels.repeat_interleave(4, 2).repeat_interleave(4, 3), 9, 1, 4)

    image = np.random.default_rng(0).integers(100, 256, (300, 600, 3), np.uint8)
    large = upscale(image, smoothing)
    assert large.shape == (600, 1200, 3)
    assert np.array_equal(np.roll(large, 140, 1), upscale(np.roll(image, 70, 1), smoothing))


# Inpainting


def test_faces_agree_along_their_edges_and_known_pixels_stay(monkeypatch):
    class Spreading:
        """Paints a hole in the colour of any paint that it can see, or else in a new one."""

        size, batches, colours = 128, [], iter([(250, 0, 0), (0, 0, 250), (250, 250, 0)])

        def __call__(self, images, masks, prompts, motion):
            self.batches.append(motion)
            painted = images.copy()
            for image, mask in zip(painted, masks, strict=True):
                earlier = image[~mask & (np.ptp(image, axis=2) > 100)]
                image[mask] = np.median(earlier, 0) if len(earlier) else next(self.colours)
            return painted

    rays = panorama_rays(128)
    across, apart = rays @ np.array([1, 0, 1]) / 2**0.5 > 0.9, rays[..., 0] < -0.95
    holes = across | apart
    holes[64, 58:70] = True  # a crack, too thin for the model
    grey = np.full(rays.shape, 128, np.uint8)
    monkeypatch.setattr(classical, "fill", lambda canvas: grey.copy())
    view = View(np.array([0.3, 0, -0.6]), grey, np.ones(holes.shape), None, None)
    image = FaceFill(painter := Spreading(), SceneGraph(), "", 3.0, 0.002)(Canvas(view, Holes.of(holes), None, None))
    assert np.array_equal(image[~(across | apart)], grey[~(across | apart)])
    assert (image[across] == (250, 0, 0)).all(1).mean() > 0.95
    assert np.array_equal(np.median(image[apart], 0), (0, 0, 250))
    assert np.concatenate(painter.batches)[:, 3:].round().tolist() == [[1, 0, 0], [-1, 0, 0], [0, 0, 1]]
    assert np.allclose(painter.batches[0][:, :3], [[-0.1, 0, 0.2]] * 2)


def test_without_an_adapter_it_is_the_base_model_and_with_one_motion_matters(models, tmp_path):
    from diffusers import StableDiffusionInpaintPipeline

    folder, settings = random_models.place(models, "inpainter"), PaintSettings(steps=3, fast_solver=False)
    images, masks = np.random.default_rng(0).integers(0, 256, (1, 64, 64, 3), np.uint8), np.zeros((1, 64, 64), bool)
    masks[:, 16:48, 8:40] = True

    def paint(adapter, step=0.0):
        painter = MotionPainter.load(str(folder), adapter, settings, CPU, silent)
        return painter(images, masks, ["a sofa"], np.float32([[step, 0, 0, 1, 0, 0]]))

    stock = StableDiffusionInpaintPipeline.from_pretrained(folder, variant="fp16", dtype=torch.float32)
    pictures = {"image": Image.fromarray(images[0]), "mask_image": Image.fromarray(masks[0])}
    base = np.array(
        stock("a sofa", **pictures, num_inference_steps=3, generator=torch.Generator().manual_seed(0)).images
    )
    assert np.array_equal(paint(None, 0.3), base)

    network = MotionUNet(stock.unet)
    save_file(network.adapter(), untrained := tmp_path / "untrained.safetensors")
    assert np.array_equal(paint(untrained, 0.3), base)
    for name, value in network.adapter().items():
        if "lora_B" in name or name.startswith("cam_encoder.7"):
            value.normal_(0, 0.5)
    torch.save(network.state_dict(), whole := tmp_path / "unet.pth")  # as the authors save theirs
    assert np.array_equal(paint(whole, 0.3), paint(whole, 0.3))
    assert np.abs(paint(whole, 0.3) - paint(whole, -0.3).astype(int)).mean() > 0.5
    save_file({name: value for name, value in network.adapter().items() if "to_k" not in name}, untrained)
    with pytest.raises(panoroam.InputError, match="does not fit"):
        paint(untrained)


def test_the_full_size_adapter_has_the_authors_parameter_counts():
    from diffusers import UNet2DConditionModel

    with torch.device("meta"):
        sizes = {"cross_attention_dim": 1024, "attention_head_dim": [5, 10, 20, 20], "use_linear_projection": True}
        network = MotionUNet(UNet2DConditionModel(in_channels=9, **sizes))
    counts = {name: value.numel() for name, value in network.adapter().items()}
    assert len(network.state_dict()) == 953
    assert sum(count for name, count in counts.items() if "lora_" in name) == 1_659_904
    assert sum(count for name, count in counts.items() if "lora_" not in name) == 348_160
