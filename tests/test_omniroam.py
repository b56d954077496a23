"""The parts of OmniRoam that the golden vectors do not reach, against diffusers, transformers and closed forms."""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from panoroam import InputError, Trajectory
from panoroam.core.base.settings import REALTIME_PRESETS, SAMPLER_PRESETS, SamplerSettings
from panoroam.core.omniroam import attention, clips, cost, preview, realtime, refine, solver, text
from panoroam.core.omniroam.checkpoint import read_checkpoint, write_checkpoint
from panoroam.core.omniroam.codec import Codec
from panoroam.core.omniroam.model import load_model
from panoroam.core.omniroam.network import Conditions, Network
from panoroam.core.omniroam.spec import Spec
from panoroam.core.trajectory.shapes import shape

import golden

CPU = torch.device("cpu")
TINY = {"dim": 128, "num_heads": 1, "num_layers": 2, "ffn_dim": 32, "text_dim": 8, "freq_dim": 16}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def weights_of(stage, **changes):
    return dict(Network(Spec(stage, **TINY | changes)).state_dict())


def reread(contents, path):
    torch.save(contents, path)
    return read_checkpoint(path)


# Checkpoints


def test_a_checkpoint_keeps_its_own_sizes(tmp_path):
    spec = Spec("realtime", **TINY | {"num_heads": 4}, channels=3, patch=4, width=64, frames=13, block=2, window=99)
    write_checkpoint(network := Network(spec), tmp_path / "refine.safetensors")
    checkpoint = read_checkpoint(tmp_path / "refine.safetensors")
    assert checkpoint.spec == spec
    torch.testing.assert_close(checkpoint.weights, dict(network.state_dict()))


def test_what_the_released_files_might_also_hold(tmp_path):
    unused = dict.fromkeys(["click_a.weight", "blocks.1.click_A_encoder.bias", "traj_scale_proj.weight"], torch.ones(1))
    assert reread(weights_of("preview") | unused, tmp_path / "a.ckpt").spec.stage == "preview"
    both = reread(weights_of("preview") | weights_of("refine", global_context=True), tmp_path / "b.ckpt").spec
    assert (both.stage, both.global_context, both.width) == ("refine", True, 1440)
    bare = reread(weights_of("preview"), tmp_path / "refine.ckpt").spec
    assert (bare.stage, bare.global_context) == ("refine", False)
    unsteered = {key: value for key, value in weights_of("preview").items() if "speed" not in key}
    assert reread(unsteered, tmp_path / "c.ckpt").spec.stage == "refine"
    assert reread(weights_of("preview"), tmp_path / "before_refine.ckpt").spec.stage == "preview"
    wrapped = {f"_fsdp_wrapped_module.model.{key}": value for key, value in weights_of("realtime").items()}
    for index, contents in enumerate([wrapped, {"model": wrapped}, {"generator_ema": wrapped, "step": 5}]):
        assert reread(contents, tmp_path / f"{index}.pt").spec.stage == "realtime"


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_wrong_checkpoints_are_named(tmp_path):
    whole, extras = weights_of("preview"), ("projector", "cam_traj", "speed")
    cases = {
        "stock Wan": {key: value for key, value in whole.items() if not any(extra in key for extra in extras)},
        "lacks 1 tensor.*blocks.1.projector.bias": {k: v for k, v in whole.items() if k != "blocks.1.projector.bias"},
        "no place for 1 tensor": whole | {"img_emb.weight": torch.ones(1)},
        "wrong shape": whole | {"head.head.bias": torch.ones(1)},
        "a LoRA": {"blocks.0.self_attn.q.lora_A.weight": torch.ones(1)},
        "attention heads": weights_of("preview", dim=48),
        "could run code": {"weight": RunsCode(tmp_path / "ran")},
        "not an OmniRoam checkpoint": [1, 2],
    }
    for index, (message, contents) in enumerate(cases.items()):
        with pytest.raises(InputError, match=message):
            reread(contents, tmp_path / f"{index}.ckpt")
    assert not (tmp_path / "ran").exists()
    for name in "cut.ckpt", "cut.safetensors":
        (tmp_path / name).write_bytes((tmp_path / "0.ckpt").read_bytes()[:9000])
        with pytest.raises(InputError, match="cut short"):
            read_checkpoint(tmp_path / name)
    (tmp_path / "lfs.ckpt").write_text("version https://git-lfs.github.com/spec/v1\nsize 5\n")
    with pytest.raises(InputError, match="LFS pointer"):
        read_checkpoint(tmp_path / "lfs.ckpt")
    for stated in {"frames": 10**9}, {"num_heads": 0}, {"width": "wide"}, {"stage": "other"}, {"version": 2}:
        save_file(whole, tmp_path / "odd.safetensors", {"panoroam": json.dumps({"version": 1} | stated)})
        with pytest.raises(InputError, match=r"cannot be run|version 2"):
            read_checkpoint(tmp_path / "odd.safetensors")


# The network


def test_without_its_extras_the_network_is_stock_wan():
    from diffusers import WanTransformer3DModel
    from diffusers.loaders.single_file_utils import convert_wan_transformer_to_diffusers

    ours = Network(Spec("refine", **TINY | {"num_heads": 2}))
    for name, value in ours.named_parameters():
        value.copy_(torch.randn_like(value) / 8)
        if "projector" in name:
            value.copy_(torch.eye(128) if value.ndim == 2 else 0)
    stock = WanTransformer3DModel((1, 2, 2), 2, 64, text_dim=8, freq_dim=16, ffn_dim=32, num_layers=2)
    stock.load_state_dict(
        convert_wan_transformer_to_diffusers({k: v for k, v in ours.state_dict().items() if "projector" not in k})
    )
    latents, timestep, context = torch.randn(2, 16, 5, 6, 10), torch.tensor([3.0, 900]), torch.randn(2, 7, 8)
    (found,) = ours.predict(latents, timestep, [ours.read(context)], Conditions())
    torch.testing.assert_close(found, stock(latents, timestep, context).sample, atol=1e-4, rtol=0)


def test_stand_ins_are_exact_where_frames_cannot_be_told_apart(monkeypatch):
    """Without rotary positions, equal frames stay equal; so pooling them must change nothing, and others something."""
    monkeypatch.setattr("panoroam.core.omniroam.network.rotate", lambda x, turns: x)
    network = Network(Spec("refine", **TINY | {"num_layers": 3}))
    for block in network.blocks:
        block.modulation.fill_(1)
    latents, texts = torch.randn(1, 16, 10, 4, 8), [network.read(torch.randn(1, 4, 8))]
    latents[:, :, 5:8] = latents[:, :, 6:7].clone()

    def flow(stand_ins):
        return network.predict(latents, torch.tensor([500.0]), texts, Conditions(), wanted=5, stand_ins=stand_ins)[0]

    torch.testing.assert_close(flow([0, 1, 2, 3, 4, 6, 6, 6, 8, 9]), flow(None))
    assert (flow([0, 1, 2, 3, 4, 5, 6, 8, 8, 8]) - flow(None)).abs().max() > 1e-3
    assert refine.pool([True] * 4 + [False] * 2 + [True], 3) == [1, 1, 3, 3, 4, 5, 6]


def test_attention_in_chunks_is_attention():
    q, k, v = torch.randn(2, 3, 50, 8), torch.randn(2, 3, 70, 8), torch.randn(2, 3, 70, 8)
    expected = (q @ k.mT / 8**0.5).softmax(-1) @ v
    torch.testing.assert_close(attention.attend_in_chunks(q, k, v, max_scores=1000), expected)


@pytest.mark.gpu
def test_attention_at_refines_length_is_fused_or_chunked():
    for dtype, heads in (torch.bfloat16, 12), (torch.float64, 1):  # no kernel fuses float64
        q = torch.randn(1, heads, 170_100, 128, device="cuda", dtype=dtype)
        torch.cuda.reset_peak_memory_stats()
        assert attention.attend(q, q, q).isfinite().all()
        assert torch.cuda.max_memory_allocated() < 4e9


# The solver


def gaussian_flow(mean):
    """Exact, for data that is normal about `mean` with deviation 0.5; noise e then lands on mean + e / 2."""

    def flow(x, sigma):
        variance = (1 - sigma) ** 2 / 4 + sigma**2
        return (sigma - (1 - sigma) / 4) / variance * (x - (1 - sigma) * mean) - mean

    return flow


def landing_error(sampler):
    start = torch.linspace(-2, 2, 9)

    def flows(x, timestep, guided):
        return [gaussian_flow(mean)(x, timestep / 1000) for mean in (1.0, 0.8)[: 1 + guided]]

    *_, last = solver.solve(flows, start, sampler, rounding=lambda timestep: timestep)
    return (last.latents - (0.8 + sampler.guidance * 0.2 + start / 2)).abs().max().item()  # flow is linear in the mean


def test_solvers_converge_at_their_orders_and_standard_beats_paper():
    for name, order, every in ("euler", 1, 1), ("adams-bashforth", 2, 1), ("adams-bashforth", 2, 2):
        coarse, fine = (landing_error(SamplerSettings(steps, name, guide_every=every)) for steps in (16, 256))
        assert order - 0.3 < math.log(coarse / fine, 16) < order + 0.9
    assert landing_error(SAMPLER_PRESETS["standard"]) < landing_error(SAMPLER_PRESETS["paper"])
    assert landing_error(SamplerSettings(200, guidance=1)) < 1e-3


def test_values_that_are_not_numbers_stop_sampling():
    with pytest.raises(InputError, match="not numbers"):
        next(solver.solve(lambda x, *_: [x / 0, x], torch.zeros(3), SamplerSettings()))


# The codec


@pytest.fixture
def codec():
    return Codec(golden.tensors("weights_vae"), "vae", CPU, torch.float32)


def test_long_clips_and_stills_are_coded_as_diffusers_codes_them(codec):
    from diffusers import AutoencoderKLWan
    from diffusers.loaders.single_file_utils import convert_wan_vae_to_diffusers

    stock = AutoencoderKLWan(base_dim=codec.base_dim)
    stock.load_state_dict(convert_wan_vae_to_diffusers(dict(codec.weights)))
    mean, std = (torch.tensor(stock.config[f"latents_{name}"])[:, None, None, None] for name in ("mean", "std"))
    clip = torch.rand(81, 3, 16, 32) * 2 - 1
    cases = [(clip, codec.encode(clip.split(7)))]
    cases += [(clip[[0] * count], codec.encode_still(clip[0], count)) for count in (1, 5, 81, 161)]
    for frames, found in cases:
        raw = stock.encode(frames.transpose(0, 1)[None]).latent_dist.mode()
        torch.testing.assert_close(found, (raw - mean) / std, atol=2e-5, rtol=0)
    latents = torch.randn(1, 16, 9, 2, 4)
    decoded = torch.cat(list(codec.decode(latents.split(3, 2), wrap=False)))
    torch.testing.assert_close(
        decoded.transpose(0, 1)[None], stock.decode(latents * std + mean).sample, atol=1e-4, rtol=0
    )


def test_a_wrapped_decoder_has_no_seam(codec):
    """Turning the latents turns the picture, so the seam is a column like any other."""
    latents = torch.randn(1, 16, 3, 4, 8)

    def mismatch(wrap):
        plain, turned = (torch.cat(list(codec.decode([z], wrap))) for z in (latents, latents.roll(3, -1)))
        return (plain.roll(24, -1) - turned).abs().max()

    assert mismatch(True) < 1e-4
    assert mismatch(False) > 0.1


# Counted work


def counted(action):
    def flash(q, k, v, *_, **__):
        return 4 * math.prod(q) * k[2]

    with FlopCounterMode(
        display=False, custom_mapping={torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: flash}
    ) as counter:
        action()
    return counter.get_total_flops()


@pytest.mark.parametrize("preset", ["draft", "standard"])
def test_the_estimate_counts_what_torch_counts(preset, tmp_path):
    source, contexts = torch.randn(1, 16, 21, 8, 16), [torch.randn(1, 3, 8)] * 2
    clip, sampler = clips.shape_clip("forward", Spec("preview"), 1), SAMPLER_PRESETS[preset].override(steps=4)
    model = load_model(reread(weights_of("preview"), tmp_path / "a.pt"), CPU, torch.float32)
    stand_ins = refine.pool_empty(range(20, 31), 81) if preset == "draft" else None
    with model.running(0) as network:
        steps = preview.sample(model, network, source, source, contexts, clip.conditions(), sampler, stand_ins)
        assert cost.sampling_work(model.spec, 128, sampler, stand_ins).total == pytest.approx(
            counted(lambda: list(steps)), rel=0.03
        )
    model = load_model(reread(weights_of("realtime"), tmp_path / "b.pt"), CPU, torch.float32)
    with model.running(0) as network:
        draws, rolling = solver.noise(0, (1, 16, 3, 8, 16)), REALTIME_PRESETS[preset]
        blocks = realtime.roll_out(model, network, draws, source, contexts[0], clip.camera(), rolling)
        assert cost.realtime_work(model.spec, 128, rolling).total == pytest.approx(
            counted(lambda: list(blocks)), rel=0.08
        )


# Paths


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.floats(0.5, 200), st.floats(0, 6.28), st.none() | st.floats(2, 8))
def test_clips_walk_the_whole_path_at_the_speed_they_state(metres, heading, speed):
    end = metres * np.array([math.cos(heading), 0, math.sin(heading)])
    made = clips.split(Trajectory(np.array([np.zeros(3), end])), Spec("preview"), speed)
    assert all(np.allclose(a.positions[-1], b.positions[0]) for a, b in itertools.pairwise(made))
    walked = sum(clip.camera()[0, -1, 3::4].numpy() * 0.08 * clip.speed for clip in made)  # 4 frames of 0.02 m a step
    assert np.allclose(walked, end, atol=0.005 * metres + 1e-3)
    assert made[0].speed <= (speed or 8) * 1.002
    assert (len(made) - 1) * 1.6 * (speed or 8) < metres


@pytest.mark.parametrize(
    ("path", "stage", "words"),
    [
        (shape("s_curve", 1.7), "preview", None),
        (shape("forward", 1.6), "realtime", None),
        (shape("forward", 2), "realtime", "about 1.6 m and not 2.0 m"),
        (Trajectory(np.array([[0.0, 0, 0]] * 50 + [[1, 0, 0], [3.6, 0, 0]]), timing="frames"), "preview", None),
        (shape("loop", 12.8), "preview", None),
        (shape("forward", 40), "preview", None),
        (shape("forward", 1.5), "preview", "1.6 m or more"),
        (shape("loop", 13), "preview", "may not close"),
        (shape("s_curve", 3.19), "realtime", "straight paths only"),
        (Trajectory(np.array([[0.0, 0, 0], [3, 0.3, 0]])), "preview", "climbs or drops 0.30 m"),
        (Trajectory(np.array([[1.0, 0, 0], [4, 0, 0]])), "preview", "starts 1.00 m from the camera"),
    ],
)
def test_paths_unlike_those_of_training_are_named(path, stage, words):
    notes = clips.doubts(clips.split(path, Spec(stage), None), Spec(stage))
    assert [words in note for note in notes] == ([True] if words else [])


def test_segment_counts_and_seeds():
    loop = clips.split(shape("loop", 12.8), Spec("preview"), None)[0]
    assert np.allclose(loop.positions[-1], 0)
    assert [refine.segment_count(*pair) for pair in ((loop.speed, 1), (1, 1), (1.1, 1), (8, 2), (0.5, 1))] == [
        8,
        1,
        2,
        4,
        1,
    ]
    assert [len(window) - 1 for window in refine.windows(7, 81, even=True)] == [11, 12, 11, 12, 11, 12, 11]
    assert refine.parse_seeds(" 3 = 17,5=2\n") == {3: 17, 5: 2}


# Prompts


@pytest.fixture
def umt5(tmp_path):
    """A tiny encoder and its tokenizer, saved under Wan's names and under ComfyUI's."""
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import UMT5Config, UMT5EncoderModel

    tokenizer = Tokenizer(
        models.WordLevel({word: i for i, word in enumerate(["<pad>", "</s>", "?", "a", "b", ","])}, "?")
    )
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A </s>", special_tokens=[("</s>", 1)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    network = UMT5EncoderModel(UMT5Config(vocab_size=6, d_model=24, d_kv=4, d_ff=32, num_layers=2, num_heads=3)).eval()
    wan = {"token_embedding.weight": network.shared.weight, "norm.weight": network.encoder.final_layer_norm.weight}
    for index, (attending, feeding) in enumerate(block.layer for block in network.encoder.block):
        heads, dense = attending.SelfAttention, feeding.DenseReluDense
        parts = {"norm1": attending.layer_norm, "norm2": feeding.layer_norm, "ffn.gate.0": dense.wi_0}
        parts |= {"ffn.fc1": dense.wi_1, "ffn.fc2": dense.wo, "pos_embedding.embedding": heads.relative_attention_bias}
        parts |= {f"attn.{name}": getattr(heads, name) for name in "qkvo"}
        wan |= {f"blocks.{index}.{name}.weight": part.weight for name, part in parts.items()}
    torch.save({name: value.detach() for name, value in wan.items()}, tmp_path / "wan.pth")
    comfy = {name: value for name, value in network.state_dict().items() if "embed_tokens" not in name}
    save_file(comfy | {"spiece_model": torch.ones(1)}, tmp_path / "comfy.safetensors")
    return network


@pytest.mark.parametrize("name", ["wan.pth", "comfy.safetensors"])
def test_prompts_are_encoded_once(umt5, tmp_path, name):
    encoder, asked = tmp_path / name, []

    def embed(*prompts):
        def encode(missing):
            asked.append(missing)
            return text.run_umt5(missing, encoder, tmp_path / "tokenizer.json", CPU)

        return text.embed(prompts, tmp_path / "cache", encoder, encode)

    found = embed("", " a，\n b ", "a " * 600)
    for context, ids in zip(found, ([1], [3, 5, 4, 1], [3] * 511 + [1]), strict=True):
        torch.testing.assert_close(context, umt5(torch.tensor([ids])).last_hidden_state, atol=1e-4, rtol=0)
    assert torch.equal(embed("a, b", "b")[0], found[1])
    encoder.touch()  # another encoder under the same name
    embed("b")
    encoder.unlink()
    assert torch.equal(embed("")[0], found[0])
    assert asked[1:] == [["b"], ["b"]]
