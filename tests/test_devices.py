"""What a GPU does that a CPU does not: it runs out of memory, overflows to NaN, and is strict about its tensors."""

from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils._pytree import tree_leaves

import panoroam
from panoroam import InputError
from panoroam.core.base import models
from panoroam.core.base.memory import Portion
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import REALTIME_PRESETS, SAMPLER_PRESETS, FitSettings, PaintSettings, PanoSettings
from panoroam.core.graph import models as locators
from panoroam.core.inpaint import motion
from panoroam.core.inpaint.upscale import upscale
from panoroam.core.jobs.shelf import Shelf
from panoroam.core.omniroam import codec, codec_layers, network, pixels, preview, realtime, solver
from panoroam.core.omniroam.checkpoint import read_checkpoint
from panoroam.core.omniroam.clips import shape_clip
from panoroam.core.omniroam.model import load_model
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.compositors import probe
from panoroam.core.splat.fit import Target, fit
from panoroam.core.splat.render import Renderer

import discs
import golden
import random_models
from pretend_gpu import CPU, GPU, pretend_gpu

CUDA_FULL = torch.OutOfMemoryError, "Allocation on device 0 would exceed allowed memory."
MPS_FULL = RuntimeError, "MPS backend out of memory (MPS allocated: 9.03 GB, max allowed: 9.07 GB)."
PICTURES = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)


@contextmanager
def card(module, room=np.inf, failure=CUDA_FULL):
    """It has no room for more than `room` values from the module; gives the sizes that were asked for."""

    def check(_, given, result):
        sizes.append(tree_leaves(result)[0].numel())
        if sizes[-1] > room:
            raise failure[0](failure[1])

    sizes = []
    with module.register_forward_hook(check):
        yield sizes


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    root = tmp_path_factory.mktemp("tiny models")
    random_models.save_scene_models(root)
    names = "depth", "segmenter", "labeller", "inpainter", "upscaler"
    return Shelf(CPU, {name: random_models.place(root, name) for name in names})


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    root = golden.release(tmp_path_factory.mktemp("released"))
    golden.cache_prompts(root / "prompts", models.MODELS["text-encoder"].file)
    return root


def scene_model(name, shelf):
    """The part of it that takes a batch, and a call of it."""
    if name == "depth model":
        model = shelf.depth()
        return model.network.head, lambda: model(torch.from_numpy(PICTURES) / 255, 90).numpy()
    if name == "segmenter":
        model, points = shelf.segmenter(), np.random.default_rng(0).random((20, 2))
        return model.network.mask_decoder, lambda: np.concatenate(model(PICTURES[0], points, 64), None)
    if name == "labeller":
        model = shelf.labeller()
        return model.network.visual, lambda: model(list(PICTURES), ["a", "b"])
    model = shelf.painter(PaintSettings(steps=2), silent)
    given = PICTURES[:3], PICTURES[:3, ..., 0] > 99, ["a sofa", "", "a bed"], np.zeros((3, 6), np.float32)
    return model.pipeline.vae.decoder, lambda: model(*given) / 255


@pytest.fixture(autouse=True)
def _every_mask_is_kept(monkeypatch):
    monkeypatch.setattr(locators, "QUALITY", -9)  # random weights are sure of nothing
    monkeypatch.setattr(locators, "STABILITY", -1)


SCENE_MODELS = pytest.mark.parametrize("name", ["depth model", "segmenter", "labeller", "inpainter"])


# Memory


@SCENE_MODELS
def test_smaller_batches_give_the_same_result(shelf, name):
    module, call = scene_model(name, shelf)
    with card(module) as sizes:
        expected = call()
    assert expected.std() > 0
    with card(module, 0.6 * max(sizes)):
        assert np.abs(call() - expected).mean() < 1e-4 * expected.std()
    with card(module, 1, MPS_FULL), pytest.raises(InputError, match=f"The {name}: ran out of GPU memory. Close"):
        call()


def test_other_errors_are_not_tried_again():
    portion = Portion(8)
    with pytest.raises(RuntimeError, match="size of tensor"):
        portion.run(lambda size: torch.ones(2) + torch.ones(3))
    assert portion.size == 8


@pytest.mark.parametrize("masked", [False, True])
def test_smaller_tiles_give_the_same_picture(masked):
    blur = torch.nn.Sequential(torch.nn.Upsample(scale_factor=2), torch.nn.AvgPool2d(3, 1, 1))
    image = np.random.default_rng(0).integers(0, 256, (150, 300, 3), np.uint8)
    where = np.pad([[True]], ((5, 144), (140, 159))) if masked else None
    expected = upscale(image, blur, where=where)
    with card(blur, 3 * 256**2) as sizes:
        assert np.array_equal(upscale(image, blur, where=where), expected)
    assert sizes[0] > 3 * 256**2
    with card(blur, 1), pytest.raises(InputError, match="The upscaler: ran out of GPU memory"):
        upscale(image, blur)


def sampled(model, steps=1):
    g, settings = golden.tensors("preview"), SAMPLER_PRESETS["standard"].override(steps=steps)
    given = (
        g["noise"],
        g["source"],
        [g["context_pos"], g["context_neg"]],
        network.Conditions(g["cam_traj"], g["speed_log2"]),
    )
    with torch.no_grad(), model.running(0) as running:
        return list(preview.sample(model, running, *given, settings))[-1].latents.cpu()


def test_smaller_chunks_give_the_same_clip(released, monkeypatch):
    def feed_forward(block, x, *rest):
        if x.shape[1] > 5:
            failures.append(x.shape)
            raise CUDA_FULL[0](CUDA_FULL[1])
        return whole(block, x, *rest)

    model = load_model(read_checkpoint(released / "Preview/preview.ckpt"), CPU, torch.float32)
    expected, whole, failures = sampled(model), network.Block.feed_forward, []
    monkeypatch.setattr(network.Block, "feed_forward", feed_forward)
    with pytest.raises(InputError, match=r"Preview: ran out of GPU memory\. Lower the width"):
        sampled(model)
    monkeypatch.setattr(network, "MIN_CHUNK_TOKENS", 1)
    failures.clear()
    monkeypatch.setattr(network, "CHUNK_TOKENS", 256)
    torch.testing.assert_close(sampled(model), expected, atol=1e-4, rtol=0)
    assert 0 < len(failures) < 15  # the size that fits is kept


@pytest.mark.parametrize("failing", [3, 60])
def test_decoding_goes_on_with_its_past_on_the_host(released, monkeypatch, failing):
    def convolve(*arguments, **options):
        if next(calls) == failing:
            raise MPS_FULL[0](MPS_FULL[1])
        return whole(*arguments, **options)

    def decode(device):
        vae = codec.Codec.read(released / "Wan2.1_VAE.pth", device, torch.float32)
        return torch.cat([part.cpu() for part in vae.decode(latents.split(2, 2), wrap=True)])

    def watched(conv, x):
        out = step(conv, x)
        homes.extend(frame.device for frame in conv.past)
        return out

    latents = torch.randn(1, 16, 4, 2, 4, generator=torch.Generator().manual_seed(0))
    expected, whole, step, calls, homes = (
        decode(CPU),
        codec_layers.conv3d,
        codec_layers.Conv.__call__,
        iter(range(999)),
        [],
    )
    monkeypatch.setattr(codec_layers, "conv3d", convolve)
    monkeypatch.setattr(codec_layers.Conv, "__call__", watched)
    with pretend_gpu():
        torch.testing.assert_close(decode(GPU), expected, atol=1e-5, rtol=0)
    assert (homes[0], homes[-1]) == (GPU, CPU)


def test_a_full_card_does_not_rule_out_a_compositor():
    probe.fault.cache_clear()
    with patch.object(probe, "bin_splats", side_effect=MPS_FULL[0](MPS_FULL[1])), pytest.raises(RuntimeError):
        probe.fault("numba", CPU)
    assert probe.fault("numba", CPU) is None


# Values that are not numbers


@SCENE_MODELS
def test_a_scene_model_that_gives_nan_is_named(shelf, name):
    module, call = scene_model(name, shelf)
    for weight in module.parameters():
        weight.data.fill_(torch.nan)
    with pytest.raises(InputError, match=f"The {name}.*not numbers"):
        call()


def test_one_view_of_nan_is_not_taken_for_sky(shelf):
    model = shelf.depth()
    model.network.head.register_forward_hook(lambda *call: call[2].index_fill(0, torch.tensor(0), torch.nan))
    with pytest.raises(InputError, match="not numbers"):
        panoroam.estimate_depth(torch.rand(32, 64, 3), model)


def test_upscaling_stops_at_nan():
    with pytest.raises(InputError, match=r"The upscaler.*not numbers"):
        upscale(PICTURES[0, :32], lambda pixels: pixels * torch.nan)


@pytest.mark.parametrize(
    ("stage", "file", "weight", "message"),
    [
        ("preview", "model", "head.head.bias", "Sampling"),
        ("realtime", "model", "head.head.bias", "Sampling"),
        ("preview", "vae", "decoder.head.2.bias", "The VAE"),
    ],
)
def test_nan_leaves_no_black_video(released, tmp_path, monkeypatch, stage, file, weight, message):
    monkeypatch.setenv("PANOROAM_MODELS", str(released))
    monkeypatch.setenv("PANOROAM_CACHE", str(released))
    sound = models.locate(stage if file == "model" else file)
    weights = torch.load(sound)
    next(value for name, value in weights.get("generator", weights).items() if name.endswith(weight))[0] = torch.nan
    Image.new("RGB", (128, 64), "grey").save(grey := tmp_path / "grey.png")
    torch.save(weights, spoilt := sound.with_stem("spoilt"))
    with pytest.raises(InputError, match=f"{message}: gave values that are not numbers"):
        panoroam.video(grey, path="forward", stage=stage, width=64, steps=1, out=tmp_path, **{file: spoilt})
    assert not list(tmp_path.rglob("*.mp4"))


# Apple's MPS


def test_the_pretend_device_is_strict():
    with pretend_gpu():
        there = torch.tensor([[1.0, 2], [3, 4]], device=GPU)
        assert (there * 2).tolist() == [[2, 4], [6, 8]]
        for mistake in there.double, lambda: there + torch.ones(2), lambda: torch.linalg.eig(there):
            with pytest.raises(AssertionError):
                mistake()


def test_video_runs_on_a_strict_device(released):
    def clips(device):
        model = load_model(read_checkpoint(released / "Self-forcing/self-forcing.pt"), device, torch.float32)
        vae = codec.Codec.read(released / "Wan2.1_VAE.pth", device, torch.float32)
        source = vae.encode_still(pixels.from_bytes(PICTURES[0, :16, :32])[0], 9)
        given = (
            source,
            golden.tensors("self_forcing")["context"],
            shape_clip("forward", model.spec, None).camera()[:, :6],
        )
        with torch.no_grad(), model.running(0) as running:
            blocks = list(
                realtime.roll_out(
                    model, running, solver.noise(0, source.shape), *given, REALTIME_PRESETS["draft"], True
                )
            )
        frames = pixels.to_bytes(next(vae.decode(blocks, wrap=True)))
        model = load_model(read_checkpoint(released / "Preview/preview.ckpt"), device, torch.float32)
        return sampled(model), torch.cat(blocks).cpu(), torch.tensor(frames) / 999

    expected = clips(CPU)
    with pretend_gpu():
        torch.testing.assert_close(clips(GPU), expected, atol=2e-3, rtol=0)


@SCENE_MODELS
def test_scene_models_run_on_a_strict_device(shelf, name, monkeypatch):
    expected = scene_model(name, shelf)[1]()
    pipeline = motion.load_pipeline(str(shelf.chosen["inpainter"]), torch.float32)  # its loader uses `meta` itself
    monkeypatch.setattr(motion, "load_pipeline", lambda *_: pipeline)
    with pretend_gpu():
        module, call = scene_model(name, Shelf(GPU, shelf.chosen))
        assert next(module.parameters()).device == GPU
        assert np.abs(call() - expected).mean() < 0.05 * expected.std()


def test_splats_are_fitted_and_drawn_on_a_strict_device(monkeypatch):
    def picture(device):
        targets = iter([Target(camera, PICTURES[0, :32, :32], PICTURES[1, :32, :32, 0] > 9, wary=True)] * 4)
        fitted = fit(splats, targets, 99, FitSettings(steps=4, densify_every=2), device, silent, beside=splats)
        return Renderer(fitted, device).picture(camera).astype(int)

    camera = Camera(np.zeros(3), look(0, 0), 32)
    splats = discs.splats(np.random.default_rng(0).normal((2, 0, 0), 0.3, (9, 3)), (0.3, 0.4, 0.5), PICTURES[0, 0, :9])
    monkeypatch.setattr("panoroam.core.splat.optimiser.SPLIT_GRADIENT", -1)  # so that each is split
    expected = picture(CPU)
    with pretend_gpu():
        assert np.abs(picture(GPU) - expected).max() <= 2


# Work that cannot be cut smaller


def test_fitting_and_rendering_say_what_to_lower():
    splats, camera = discs.splats([[2, 0, 0]], 0.3, (9, 9, 9)), Camera(np.zeros(3), look(0, 0), 32)
    with patch("panoroam.core.splat.fit.draw", side_effect=CUDA_FULL[0]), pytest.raises(InputError, match="max splats"):
        fit(splats, iter([Target(camera, PICTURES[0, :32, :32])]), 9, FitSettings(steps=1), CPU, silent)
    with patch("panoroam.core.splat.render.draw", side_effect=CUDA_FULL[0]), pytest.raises(InputError, match="width"):
        Renderer(splats, CPU).picture(camera)


def test_the_generator_says_what_to_lower_and_stops_at_nan(tmp_path):
    random_models.save_generator(tmp_path / "generator", tmp_path / "lora.safetensors")
    shelf = Shelf(CPU, {"generator": tmp_path / "generator", "lora": "none"})
    generator = shelf.generator(PanoSettings(width=128, steps=1))
    with card(generator.pipeline.transformer, 1), pytest.raises(InputError, match="Lower the panorama's width"):
        generator.from_text("room")
    parts = {"generator's VAE": generator.pipeline.vae.decoder, "generator": generator.pipeline.transformer}
    for name, part in parts.items():
        next(part.parameters()).data.fill_(torch.nan)
        with pytest.raises(InputError, match=f"The {name}: gave values that are not numbers"):
            generator.from_text("room")
