"""OmniRoam's presets against stock diffusers, with random weights.

Single forwards and VAE calls are timed, and multiplied by how many a video takes; only realtime's rollouts run whole.
Loading, the text encoder, compiling and writing files are left out on both sides. The usual size is the full one; the
small one keeps the 30 blocks and attention's share of the work. Run alone, this file counts operations and memory.
"""

import gc
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from diffusers import AutoencoderKLWan, WanTransformer3DModel
from diffusers.models.transformers import transformer_wan
from measure import Row, drain, peak_bytes
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from panoroam.core.base.device import compiler_fault, half_precision, spare_memory
from panoroam.core.base.settings import REALTIME_PRESETS, REFINE_PRESETS, SAMPLER_PRESETS, SamplerSettings
from panoroam.core.omniroam import cost, preview, realtime, refine, solver
from panoroam.core.omniroam.checkpoint import Checkpoint
from panoroam.core.omniroam.clips import shape_clip
from panoroam.core.omniroam.codec import Codec
from panoroam.core.omniroam.model import load_model
from panoroam.core.omniroam.network import Conditions, Network
from panoroam.core.omniroam.spec import Spec

STAGES, PRESETS, SEGMENTS = ("preview", "refine", "realtime"), ("paper", "standard", "draft"), 8
WINDOW = refine.windows(SEGMENTS, 81)[3]  # a middle segment, which has the most frames that cannot be pooled
POOLED = refine.pool_empty(WINDOW, 81)
SETTINGS = {"preview": SAMPLER_PRESETS, "refine": REFINE_PRESETS, "realtime": REALTIME_PRESETS}
CAP = 12e9


@dataclass(frozen=True)
class Size:
    network: dict
    width: int
    vae_dim: int

    def spec(self, stage):
        width = self.width * 3 // 2 if stage == "refine" else self.width
        window = round(Spec.window * (width / Spec.width) ** 2)
        return Spec(stage, **self.network, width=width, window=window, global_context=stage == "refine")


FULL, REDUCED = Size({}, 960, 96), Size({"dim": 128, "num_heads": 1, "ffn_dim": 746, "text_dim": 341}, 256, 8)


def seconds(action, device, warm_up=None):
    """The quicker of two calls; or one call, after a cheaper one that chooses the same kernels."""
    times = []
    for call in warm_up or action, action:
        torch.zeros(1, device=device).item()
        start = time.perf_counter()
        call()
        torch.zeros(1, device=device).item()
        times.append(time.perf_counter() - start)
    return times[1] if warm_up else min(times)


def timed_network(action, network, device):
    def with_two_blocks():
        spec = replace(getattr(network, "spec", Spec("preview")), num_layers=2)
        with patch.dict(network._modules, blocks=network.blocks[:2]), patch.object(network, "spec", spec, create=True):
            action()

    return seconds(action, device, with_two_blocks)


def latents(spec, frames=21):
    return torch.randn(1, 16, frames, spec.width // 16, spec.width // 8)


# The baseline: 50 Euler steps of two passes; refine in 8 segments with 2 encodes; 36 passes of realtime.


def stock(size, device, kernels):
    dtype, spec = half_precision(device), size.spec("preview")
    with device:
        sizes = {"text_dim": spec.text_dim, "ffn_dim": spec.ffn_dim, "num_layers": spec.num_layers}
        network = WanTransformer3DModel(num_attention_heads=spec.num_heads, **sizes).to(dtype)
        vae = AutoencoderKLWan(base_dim=size.vae_dim).to(dtype)
    context, timestep = torch.randn(1, 512, spec.text_dim).to(device, dtype), torch.ones(1, device=device)
    totals = {name: {} for name in kernels}
    for stage in STAGES:
        spec = size.spec(stage)
        z, clip = latents(spec).to(device, dtype), torch.zeros(1, 3, 81, spec.width // 2, spec.width).to(device, dtype)
        encode = seconds(partial(vae.encode, clip), device, partial(vae.encode, clip[:, :, :9]))
        decode = seconds(partial(vae.decode, z), device, partial(vae.decode, z[:, :, :3]))
        if stage == "realtime":
            action, times = partial(stock_rollout, network, spec, z[:, :, :3], timestep, context), 1
        else:
            action, times = partial(network, torch.cat([z, z], 2), timestep, context), 100
        for name, kernel in kernels.items():
            with sdpa_kernel(kernel):
                clip_time = times * timed_network(action, network, device) + decode
            totals[name][stage] = SEGMENTS * clip_time + 2 * encode if stage == "refine" else clip_time + encode
        print(f"  stock VAE for {stage}: encode {encode:.2f} s, decode {decode:.2f} s", flush=True)
    return totals


def key_counts(spec):
    block = 3 * spec.tokens(spec.width)
    return [block] + [min(spec.window, (index + 2) * block) for index in range(7) for _ in range(5)]


def stock_rollout(network, spec, block, timestep, context):
    """diffusers has no cache, so its self-attention is handed one ready made, which flatters it a little."""
    cache, attention = (
        torch.randn(1, spec.window, spec.num_heads, 128, device=block.device),
        transformer_wan.dispatch_attention_fn,
    )
    cache = cache.to(block.dtype)
    for count in key_counts(spec):

        def cached(q, k, v, count=count, **options):
            own = k.shape[1] != context.shape[1]
            return attention(q, *((cache[:, :count],) * 2 if own else (k, v)), **options)

        with patch.object(transformer_wan, "dispatch_attention_fn", cached):
            network(block, timestep, context)


# Ours


def random_model(spec, device, dtype, compiled=False):
    weights = Network(spec, device="meta").state_dict()
    weights = {
        name: (0.02 * torch.randn(value.shape, device=device, dtype=dtype)).cpu() for name, value in weights.items()
    }
    with patch("panoroam.core.omniroam.model.fingerprint_weights"):
        return load_model(Checkpoint(Path("random"), spec, weights), device, dtype, compiled)


def vae_shapes(dim):
    """Wan 2.1's VAE, under its own names."""
    shapes = {}

    def conv(name, out, into, *kernel):
        shapes.update({f"{name}.weight": (out, into, *kernel), f"{name}.bias": (out,)})

    def residual(name, into, out):
        shapes.update({f"{name}.residual.0.gamma": (into,), f"{name}.residual.3.gamma": (out,)})
        conv(f"{name}.residual.2", out, into, 3, 3, 3)
        conv(f"{name}.residual.6", out, out, 3, 3, 3)
        if into != out:
            conv(f"{name}.shortcut", out, into, 1, 1, 1)

    for side, first, last in ("encoder", (dim, 3), (32, 4 * dim)), ("decoder", (4 * dim, 16), (3, dim)):
        conv(f"{side}.conv1", *first, 3, 3, 3)
        conv(f"{side}.head.2", *last, 3, 3, 3)
        shapes.update({f"{side}.head.0.gamma": (last[1],), f"{side}.middle.1.norm.gamma": (4 * dim,)})
        conv(f"{side}.middle.1.to_qkv", 12 * dim, 4 * dim, 1, 1)
        conv(f"{side}.middle.1.proj", 4 * dim, 4 * dim, 1, 1)
        for index in 0, 2:
            residual(f"{side}.middle.{index}", 4 * dim, 4 * dim)
    for level, (into, out) in enumerate([(1, 1), (1, 2), (2, 4), (4, 4)]):
        for index in range(2):
            residual(f"encoder.downsamples.{3 * level + index}", dim * (out if index else into), dim * out)
        if level < 3:
            conv(f"encoder.downsamples.{3 * level + 2}.resample.1", dim * out, dim * out, 3, 3)
        if level in (1, 2):
            conv(f"encoder.downsamples.{3 * level + 2}.time_conv", dim * out, dim * out, 3, 1, 1)
    for level, (into, out) in enumerate([(4, 4), (2, 4), (2, 2), (1, 1)]):
        for index in range(3):
            residual(f"decoder.upsamples.{4 * level + index}", dim * (out if index else into), dim * out)
        if level < 3:
            conv(f"decoder.upsamples.{4 * level + 3}.resample.1", dim * out // 2, dim * out, 3, 3)
        if level < 2:
            conv(f"decoder.upsamples.{4 * level + 3}.time_conv", 2 * dim * out, dim * out, 3, 1, 1)
    conv("conv1", 32, 32, 1, 1, 1)
    conv("conv2", 16, 16, 1, 1, 1)
    return shapes


def random_codec(dim, device, dtype):
    with patch("panoroam.core.omniroam.codec.fingerprint_weights"):
        return Codec({name: 0.02 * torch.randn(shape) for name, shape in vae_shapes(dim).items()}, "", device, dtype)


def one_step(model, network, pool, guided):
    spec, settings = model.spec, SamplerSettings(steps=1, guidance=5 if guided else 1)
    z, contexts = latents(spec), [torch.randn(1, 8, spec.text_dim)] * 2
    conditions = (
        shape_clip("forward", spec, 1).conditions()
        if spec.stage == "preview"
        else Conditions(scene=refine.global_context(z))
    )
    list(preview.sample(model, network, z, z, contexts, conditions, settings, POOLED if pool else None))


def rollout(model, network, codec, settings):
    spec = model.spec
    draws, context = (latents(spec, 3) for _ in iter(int, 1)), torch.randn(1, 8, spec.text_dim)
    needed = cost.history_memory(model, spec.width, settings) + cost.codec_memory(codec, spec.width)
    crowded = spare_memory(model.device) < needed
    return realtime.roll_out(model, network, draws, latents(spec), context, torch.zeros(1, 21, 12), settings, crowded)


def codec_calls(codec, spec, scale=1, frames=81):
    z, picture = latents(spec, frames // 4 + 1), torch.zeros(3, spec.width // 2, spec.width)
    calls = {"decode": lambda: drain(codec.decode([z], False)), "wrapped": lambda: drain(codec.decode([z], True))}
    if spec.stage != "refine":
        return calls | {"encode": partial(codec.encode_still, picture, frames)}
    tile, stride = (
        tuple(round(side * scale) for side in pair) for pair in (refine.CONTEXT_TILE, refine.CONTEXT_STRIDE)
    )
    clip = picture.expand(frames, -1, -1, -1)
    return calls | {
        "encode": lambda: codec.encode(clip.split(1)),
        "tiled": partial(codec.encode_tiled, clip, tile, stride),
    }


def whole_video(stage, preset, sampling, vae):
    settings = SETTINGS[stage][preset]
    clip = sampling + vae["wrapped" if settings.wrap else "decode"]
    if stage == "refine":
        return SEGMENTS * clip + vae["encode"] + (0 if settings.pool else vae["tiled"])
    return clip + vae["encode"]


def ours(size, device, compiled):
    dtype, totals = half_precision(device), {}
    codec = random_codec(size.vae_dim, device, dtype)
    for stage in STAGES:
        model = random_model(size.spec(stage), device, dtype, compiled and stage != "realtime")  # as by default
        with model.running(0) as network:  # the VAE runs beside the weights, as in a job
            whole, brief = (codec_calls(codec, model.spec, size.width / 960, frames) for frames in (81, 9))
            vae = {name: seconds(call, device, brief[name]) for name, call in whole.items()}
            steps = {}
            for preset in PRESETS:
                if stage == "realtime":
                    settings = REALTIME_PRESETS[preset]
                    sampling = timed_network(
                        lambda m=model, n=network, s=settings: drain(rollout(m, n, codec, s)), network, device
                    )
                else:
                    settings, sampling = SETTINGS[stage][preset], 0
                    guided = len(solver.guided_steps(settings))
                    for kind, count in (
                        ((settings.pool, True), guided),
                        ((settings.pool, False), settings.steps - guided),
                    ):
                        if count and kind not in steps:
                            steps[kind] = timed_network(partial(one_step, model, network, *kind), network, device)
                        sampling += count * steps.get(kind, 0)
                totals[stage, preset] = whole_video(stage, preset, sampling, vae)
            if stage == "realtime" and device.type == "cuda":  # its peak: decoding beside the cache
                drain(codec.decode(rollout(model, network, codec, REALTIME_PRESETS["standard"]), True))
        print(f"  our VAE for {stage}:", ", ".join(f"{name} {taken:.2f} s" for name, taken in vae.items()), flush=True)
    return totals


def compared(given, totals, baselines):
    for (stage, preset), taken in totals.items():
        for name, baseline in baselines.items():
            beside = f"diffusers, {name} attention", baseline[stage]
            yield Row(f"Video: {stage}, `{preset}`", given, warm=taken, baseline=beside, note="calls times counts")


def rows(size, device, folder):
    gpu, kernels = device.type == "cuda", {"flash": SDPBackend.FLASH_ATTENTION}
    if gpu and torch.version.hip is None:
        kernels["cuDNN"] = SDPBackend.CUDNN_ATTENTION
    torch.set_grad_enabled(False)
    if size == "small":
        yield from compared("reduced, uncompiled", ours(REDUCED, device, False), stock(REDUCED, device, kernels))
        return
    baselines = stock(FULL, device, kernels)
    if not compiler_fault(device):
        yield from compared("full size, compiled except for realtime", ours(FULL, device, True), baselines)
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats(device)
    torch.cuda.set_per_process_memory_fraction(min(1, CAP / torch.cuda.mem_get_info(device)[1]), device)
    yield from compared("full size, uncompiled, under a 12 GB cap", ours(FULL, device, False), baselines)
    yield Row("Video: GPU memory under that cap", "full size", peak=torch.cuda.max_memory_allocated(device))


# Counted at full size, on tensors that have shapes and no values.


def operations(action):
    with FlopCounterMode(display=False) as counter:
        action()
    return counter.get_total_flops()


def counted():
    cpu, totals, half = torch.device("cpu"), {}, torch.bfloat16
    levels = {steps: realtime.noise_levels(steps).tolist() for steps in range(1, 5)}
    with (
        patch.object(realtime, "require_finite"),
        patch.object(Network, "to"),  # which frees the weights, and cannot move fake ones
        patch.object(realtime, "noise_levels", lambda steps: list(map(torch.tensor, levels[steps]))),
        FakeTensorMode(allow_non_fake_inputs=True),
    ):
        codec = random_codec(FULL.vae_dim, cpu, half)
        for stage in STAGES:
            spec = FULL.spec(stage)
            model, calls = random_model(spec, cpu, half), codec_calls(codec, spec)
            vae = {name: operations(call) for name, call in calls.items()}
            with model.running(0) as network:
                weights = sum(value.nbytes for value in network.parameters())
                if stage == "realtime":
                    blocks = rollout(model, network, codec, REALTIME_PRESETS["standard"])
                    peaks = {"rollout and decode": peak_bytes(partial(drain, codec.decode(blocks, True)))}
                else:
                    texts = [model.read(network, torch.zeros(1, 8, spec.text_dim))] * 2
                    arguments = model.place(latents(spec, 42)), torch.ones(1), texts, Conditions()
                    peaks = {"a guided step": peak_bytes(partial(network.predict, *arguments, wanted=21))}
                    peaks |= {name: peak_bytes(calls[name]) for name in ("encode", "wrapped")}
            print(f"  {stage}, with weights:", ", ".join(f"{n} {(weights + b) / 1e9:.1f} GB" for n, b in peaks.items()))
            for preset in PRESETS:
                if stage == "realtime":
                    work = cost.realtime_work(spec, spec.width, REALTIME_PRESETS[preset])
                else:
                    settings = SETTINGS[stage][preset]
                    work = cost.sampling_work(spec, spec.width, settings, POOLED if settings.pool else None)
                totals[stage, preset] = whole_video(stage, preset, work.total, vae) / 1e15
    baseline = {stage: released_operations(FULL.spec(stage)) / 1e15 for stage in STAGES}
    for stage in STAGES:
        cells = (f"{p} {totals[stage, p]:.4g} ({baseline[stage] / totals[stage, p]:.2f}x)" for p in PRESETS)
        print(f"  {stage}, PFLOP: as released {baseline[stage]:.4g}, {', '.join(cells)}")


def released_operations(spec):
    def forward(queries, keys):
        linear = 2 * ((6 if spec.stage == "realtime" else 7) * spec.dim + 2 * spec.ffn_dim)
        return spec.num_layers * queries * spec.dim * (4 * keys + 4 * 512 + linear)

    with torch.device("meta"):
        vae, tokens = AutoencoderKLWan(), spec.tokens(spec.width)
        encode = operations(partial(vae.encode, torch.zeros(1, 3, 81, spec.width // 2, spec.width)))
        decode = operations(partial(vae.decode, latents(spec)))
    if spec.stage == "realtime":
        return sum(forward(3 * tokens, keys) for keys in key_counts(spec)) + encode + decode
    clip = 100 * forward(42 * tokens, 42 * tokens) + decode
    return SEGMENTS * clip + 2 * encode if spec.stage == "refine" else clip + encode


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    counted()
