"""Every golden tensor but those of training, through the product's loaders and samplers."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from panoroam.core.base import models
from panoroam.core.base.settings import REALTIME_PRESETS, SAMPLER_PRESETS
from panoroam.core.jobs.video_options import VideoOptions
from panoroam.core.omniroam import clips, codec, pixels, preview, realtime, refine, solver
from panoroam.core.omniroam.checkpoint import read_checkpoint
from panoroam.core.omniroam.model import load_model
from panoroam.core.omniroam.network import Conditions, Network
from panoroam.core.omniroam.spec import TEXT_ROWS, Spec
from panoroam.core.trajectory.shapes import SHAPES, paper_points

import golden

pytestmark = pytest.mark.golden
CPU, FRAMES = torch.device("cpu"), Spec.frames
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(autouse=True)
def _exact_float32():
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return golden.release(tmp_path_factory.mktemp("released"))


@pytest.fixture(params=["pickle", "safetensors"])
def load(request, released):
    def loader(stage, device="cpu", dtype=torch.float32):
        path = released / models.MODELS[stage].file
        if request.param == "safetensors":
            path = golden.folder() / f"{golden.WEIGHTS[stage]}.safetensors"
        checkpoint = read_checkpoint(path)
        assert checkpoint.spec.stage == stage
        return load_model(checkpoint, torch.device(device), dtype), checkpoint.network(torch.device(device), dtype)

    return loader


def near(found, expected, tolerance):
    torch.testing.assert_close(torch.as_tensor(found).cpu(), expected, atol=tolerance, rtol=0, check_dtype=False)


def inputs(stage):
    """The source and the conditions, made by the product where the product makes them."""
    g, config = golden.tensors(stage), golden.config()
    if stage == "preview":
        near(clips.log_speed(torch.tensor([[config.speed]])), g["speed_log2"], 1e-5)
        return g["source"], Conditions(g["cam_traj"], g["speed_log2"])
    count, index = config.refine_segment
    window = refine.windows(count, FRAMES)[index]
    source, scene = refine.visible(g["source"], window, FRAMES), refine.global_context(g["source"])
    near(refine.frame_mask(window, FRAMES)[None], g["mask81"], 0)
    near(source, g["source_masked"], 1e-5)
    near(scene, g["global_context"], 1e-5)
    return source, Conditions(scene=scene)


def forward(model, network, stage):
    g, (source, conditions) = golden.tensors(stage), inputs(stage)
    both, text = model.place(torch.cat([g["noise"], source], 2)), model.read(network, g["context_pos"])
    return network.predict(both, g["timestep"], [text], conditions)[0].float().cpu()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stage", ["preview", "refine"])
def test_forward(load, stage, device):
    expected = golden.tensors(stage)["forward"]
    near(forward(*load(stage, device), stage), expected, 2e-4)
    assert (forward(*load(stage, device, torch.bfloat16), stage) - expected).norm() < 3e-2 * expected.norm()


@pytest.mark.parametrize("device", DEVICES)
def test_compiled_blocks_in_chunks(released, device, monkeypatch):
    checkpoint = read_checkpoint(released / "Preview/preview.ckpt")
    model, expected = (
        load_model(checkpoint, torch.device(device), torch.float32, True),
        golden.tensors("preview")["forward"],
    )
    monkeypatch.setattr("panoroam.core.omniroam.network.CHUNK_TOKENS", expected[0, 0].numel() // 8)
    with model.running(0) as network:
        near(forward(model, network, "preview"), expected, 2e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("stage", ["preview", "refine"])
def test_sampling(load, stage, device):
    g, config, (source, conditions) = golden.tensors(stage), golden.config(), inputs(stage)
    settings = SAMPLER_PRESETS["paper"].override(steps=config.steps, guidance=config.cfg)
    # Cut to their real tokens, as the text encoder gives them.
    contexts = [
        g[name][:, :count] for name, count in zip(("context_pos", "context_neg"), config.real_tokens, strict=False)
    ]
    arguments = *load(stage, device), g["noise"], source, contexts, conditions, settings
    steps = preview.sample(*arguments, rounding=lambda timestep: timestep)
    near(torch.stack([step.latents for step in steps]), g["sample_steps"], 5e-4)
    if stage == "preview":
        near(next(solver.noise(config.noise_seed, source.shape)), g["noise"], 1e-5)
        near(list(preview.sample(*arguments))[-1].latents, g["sample_bf16_timesteps"], 5e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", ["rollout", "rollout_windowed"])
def test_realtime(load, name, device):
    g, config, (model, network) = golden.tensors("self_forcing"), golden.config(), load("realtime", device)
    if name == "rollout_windowed":
        model = replace(model, spec=replace(model.spec, window=config.sf_window_tokens))
    calls, predict = [], network.predict

    def spy(latents, timestep, texts, conditions, *arguments, **options):
        flows = predict(latents, timestep, texts, conditions, *arguments, **options)
        calls.append((timestep.item(), options["first_frame"], conditions, flows[0]))
        return flows

    network.predict = spy
    draws = (
        draw.transpose(0, 1)[None]
        for start, fresh in zip(g["noise"][0].split(model.spec.block), g["renoise"], strict=True)
        for draw in (start, *fresh)
    )
    camera = clips.shape_clip(config.sf_preset, model.spec, None).positions
    near(clips.camera_rows(clips.in_steps(camera))[None], g["cam_traj"], 1e-5)
    source, settings = g["initial_latent"].transpose(1, 2), REALTIME_PRESETS["paper"]
    blocks = list(
        realtime.roll_out(model, network, draws, source, g["context"], g["cam_traj"], settings, name != "rollout")
    )
    near(torch.cat(blocks, 2).transpose(1, 2), g[name], 5e-4)
    near(1000 * realtime.noise_levels(settings.steps), g["timesteps"], 1e-3)
    # The released rollout ends by recording the last block, which nothing reads.
    near([call[0] for call in calls], g["call_timestep"][:-1], 1e-3)
    near([call[1] for call in calls], g["call_start_frame"][:-1], 0)
    near(calls[0][2].camera, g["prefill_cam"], 0)
    near(calls[0][2].speed, g["speed"], 0)
    near(calls[1][3].transpose(1, 2), g["first_flow"], 2e-4)


def test_tables():
    g, config, found = golden.tensors("tables"), golden.config(), {}
    for steps in config.schedules:
        sigmas = solver.schedule(steps, SAMPLER_PRESETS["paper"].shift)[:-1]
        found |= {f"sigmas.{steps}": sigmas, f"timesteps.{steps}": 1000 * sigmas}
        found[f"timesteps_bf16.{steps}"] = solver.as_trained(1000 * sigmas)
    sizes = [config.traj_args[name] for name in ("step_m", "amp_m", "zigzag_span_m", "loop_radius_m")]
    for name in SHAPES:
        points = paper_points(name, Spec("preview").latent_frames, *sizes)
        found |= {
            f"traj_raw.{name}": clips.camera_rows(points),
            f"traj.{name}": clips.camera_rows(clips.in_steps(points)),
        }
    speeds = torch.tensor(config.speeds)
    found |= {"speed.s": speeds, "speed.log2": clips.log_speed(speeds)}
    found["speed.log2_bf16"] = solver.as_trained(found["speed.log2"])
    for count in config.segments:
        windows = refine.windows(count, FRAMES)
        found[f"windows.{count}"] = [[window.start, window.stop] for window in windows]
        found[f"mask81.{count}"] = torch.stack([refine.frame_mask(window, FRAMES) for window in windows])
        found[f"mask21.{count}"] = torch.stack([refine.latent_mask(window, FRAMES) for window in windows])
        frames = 2 * np.random.default_rng(count).integers(0, 128, (count, FRAMES, 16), np.uint8)
        a, i, b, j = g[f"stitch.{count}"].T.numpy()
        assert np.array_equal(list(refine.cross_fade(frames)), frames[a, i] // 2 + frames[b, j] // 2)
    assert found.keys() == {name for name in g if not name.startswith(("train.", "stitch."))}
    for name, value in found.items():
        near(value, g[name], 1e-3 if "timesteps" in name else 0 if name.startswith(("windows", "mask")) else 1e-5)


def test_pixels():
    g, small = golden.tensors("pixels"), golden.config().pixel_hw
    for name in [name for name in g if name.startswith("image.")]:
        near(pixels.fit(pixels.from_bytes(g[name].numpy()), *small)[0], g[name.replace("image", "fit")], 1e-5)
    clip = torch.cat([pixels.fit(pixels.from_bytes(f), *(side * 3 // 2 for side in small)) for f in g["clip"].numpy()])
    found = {
        "cli": clip,
        "cli_retimed": torch.stack(list(pixels.retime(clip, len(clip), g["clip.cli_retimed"].shape[1]))),
        "degraded": pixels.degrade(clip, *small),
        "context_input": pixels.soften(clip, *small),
    }
    for name, value in found.items():
        near(value.transpose(0, 1), g[f"clip.{name}"], 1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("at_once", [1, codec.MAX_VALUES])
def test_vae(released, at_once, device, monkeypatch):
    monkeypatch.setattr(codec, "MAX_VALUES", at_once)
    g, config = golden.tensors("vae"), golden.config()
    vae = codec.Codec.read(released / "Wan2.1_VAE.pth", torch.device(device), torch.float32)
    frames = torch.cat([pixels.from_bytes(frame) for frame in g["video_u8"][0].permute(1, 2, 3, 0).numpy()])
    near(vae.encode([frames]), g["latent"], 1e-4)
    near(vae.encode_tiled(frames, config.vae_tile, config.vae_stride), g["latent_tiled"], 1e-4)
    decoded = torch.cat(list(vae.decode([g["decode_in"]], wrap=False)))
    near(decoded.transpose(0, 1)[None], g["decode_out"], 1e-4)
    near(pixels.to_bytes(decoded).astype(int), g["decode_u8"].long(), 1)
    near(codec.LATENT_MEAN, g["latent_mean"], 1e-5)
    near(codec.LATENT_STD, g["latent_std"], 1e-5)


@pytest.mark.parametrize(
    ("stage", "name"), [("preview", "preview"), ("refine", "refine"), ("realtime", "self_forcing")]
)
def test_full_size_networks_match_the_manifest(stage, name):
    listed = json.loads((golden.folder() / "manifest.json").read_text())[name]
    weights = Network(Spec(stage, global_context=stage == "refine"), device="meta").state_dict()
    shapes = {key.removeprefix("model."): shape for key, shape in listed["tensors"].items()}
    assert {key: list(value.shape) for key, value in weights.items()} == shapes
    assert sum(value.numel() for value in weights.values()) == listed["num_parameters"]
    assert models.MODELS[stage].file == listed["hub_path"]


def test_prompts():
    prompts = json.loads((golden.folder() / "prompts.json").read_text("utf-8"))
    assert VideoOptions().prompts("preview") == [prompts["positive_inference"], prompts["negative"]]
    assert VideoOptions().prompts("realtime") == [prompts["self_forcing"]]
    assert golden.config().text_len == TEXT_ROWS
