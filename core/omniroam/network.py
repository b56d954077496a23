"""The Wan 2.1 transformer with OmniRoam's additions, under the checkpoints' own names.

Tokens are [B, frames, tokens of a frame, dim] throughout, so that what holds for a whole frame broadcasts.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn.functional import layer_norm
from torch.utils.checkpoint import checkpoint

from ..base.memory import Portion
from .attention import Attend, rotate, rotations
from .attention import attend as fastest_attention
from .spec import Spec

EPS = 1e-6
CHUNK_TOKENS = 32_768  # work on each token alone is done in pieces of about this many, which bounds its memory
MIN_CHUNK_TOKENS = 2048  # about a frame

Text = list[tuple[Tensor, Tensor]]  # for each block, the prompt's keys and values
Recall = Callable[[int, Tensor, Tensor], tuple[Tensor, Tensor]]  # block, its keys and values -> those to attend to


@dataclass(frozen=True)
class Conditions:
    """One row for each target frame. The source frames that follow get the same rows again."""

    camera: Tensor | None = None  # [B, F, 12]
    speed: Tensor | None = None  # [B, 1]
    scene: Tensor | None = None  # [B, F, channels]: refine's global context


@dataclass(frozen=True)
class _Pass:
    """What all blocks share in one call."""

    modulation: Tensor  # [B, 6, dim]
    turns: Tensor
    camera: Tensor | None  # [B, F, 1, 12]
    speed: Tensor | None  # [B, 1, 1, dim]
    scene: Tensor | None  # [B, F, 1, channels]
    rows: Tensor | None  # for each frame, the row of the stream that stands for it; None if each has its own
    attend: Attend
    recall: Recall | None
    chunk: Portion


class Attention(nn.Module):
    def __init__(self, spec: Spec, layers: Any) -> None:
        super().__init__()
        self.heads = spec.num_heads
        self.q, self.k, self.v, self.o = (layers.Linear(spec.dim, spec.dim) for _ in range(4))
        self.norm_q, self.norm_k = (layers.RMSNorm(spec.dim, eps=EPS) for _ in range(2))

    def queries(self, x: Tensor) -> Tensor:
        return self.norm_q(_for_norm(self.q(x))).unflatten(-1, (self.heads, -1))

    def keys(self, x: Tensor) -> Tensor:
        return self.norm_k(_for_norm(self.k(x))).unflatten(-1, (self.heads, -1))

    def values(self, x: Tensor) -> Tensor:
        return self.v(x).unflatten(-1, (self.heads, -1))


class Block(nn.Module):
    def __init__(self, spec: Spec, layers: Any, index: int) -> None:
        super().__init__()
        self.index, self.realtime = index, spec.stage == "realtime"
        self.modulation = layers.parameter(1, 6, spec.dim)
        self.self_attn, self.cross_attn = Attention(spec, layers), Attention(spec, layers)
        self.norm3 = layers.LayerNorm(spec.dim, eps=EPS)
        self.ffn = nn.Sequential(
            layers.Linear(spec.dim, spec.ffn_dim), nn.GELU("tanh"), layers.Linear(spec.ffn_dim, spec.dim)
        )
        self.projector = layers.Linear(spec.dim, spec.dim)
        if spec.stage != "refine":
            self.cam_traj_encoder = layers.Linear(12, spec.dim)
        if spec.global_context:
            self.global_context_encoder = layers.Linear(spec.channels, spec.dim)

    def mix(self, x: Tensor, shared: _Pass, asked: Tensor | slice) -> Tensor:
        """The half that does not see the prompt: self-attention of the frames `asked` to all frames."""
        shift, scale, gate = self._modulation(shared)[:3]
        if self.realtime:
            x = x + (self.projector(self.cam_traj_encoder(shared.camera)) + shared.speed)
        elif shared.camera is not None:
            shift = shift + self.cam_traj_encoder(shared.camera) + shared.speed
        elif shared.scene is not None:
            shift = shift + self.global_context_encoder(shared.scene)
        if shared.rows is not None:
            x = x[:, shared.rows]
        u, turns = self.modulate(x, shift, scale), shared.turns[None]
        q = _in_chunks(shared.chunk, self.turned_queries, u[:, asked], turns[:, asked])
        k = _heads_first(_in_chunks(shared.chunk, self.turned_keys, u, turns))
        v = _heads_first(self.self_attn.values(u))
        del u
        if shared.recall:
            k, v = shared.recall(self.index, k.to(v.dtype), v)  # autocast leaves normed keys in float32
        seen = _attend_frames(shared.attend, q, k, v)
        del q, k, v
        return self.add_seen(x[:, asked], seen, gate)

    def think(self, x: Tensor, shared: _Pass, text: Text) -> Tensor:
        """The half that treats each token alone: attention to the prompt, then the feed-forward layers."""
        shift, scale, gate = self._modulation(shared)[3:]

        def piece(x: Tensor) -> Tensor:
            read = _attend_frames(shared.attend, self.text_queries(x), *text[self.index])
            return self.feed_forward(x, read, shift, scale, gate)

        return _in_chunks(shared.chunk, piece, x)

    def _modulation(self, shared: _Pass) -> tuple[Tensor, ...]:
        return (self.modulation.to(shared.modulation) + shared.modulation)[:, :, None, None].unbind(1)

    # The stretches between attention calls. They are what `Network.compile_blocks` compiles.

    def modulate(self, x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
        return _modulate(x, shift, scale)

    def turned_queries(self, u: Tensor, turns: Tensor) -> Tensor:
        return rotate(self.self_attn.queries(u), turns)

    def turned_keys(self, u: Tensor, turns: Tensor) -> Tensor:
        return rotate(self.self_attn.keys(u), turns)

    def add_seen(self, x: Tensor, seen: Tensor, gate: Tensor) -> Tensor:
        seen = self.self_attn.o(seen)
        return torch.addcmul(x, gate, seen if self.realtime else self.projector(seen))

    def text_queries(self, x: Tensor) -> Tensor:
        return self.cross_attn.queries(self.norm3(x))

    def feed_forward(self, x: Tensor, read: Tensor, shift: Tensor, scale: Tensor, gate: Tensor) -> Tensor:
        x = x + self.cross_attn.o(read)
        return torch.addcmul(x, gate, self.ffn(_modulate(x, shift, scale)))


class Head(nn.Module):
    def __init__(self, spec: Spec, layers: Any) -> None:
        super().__init__()
        self.modulation = layers.parameter(1, 2, spec.dim)
        self.head = layers.Linear(spec.dim, spec.channels * spec.patch**2)

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        return self.head(_modulate(x, *(self.modulation.to(time) + time[:, None])[:, :, None, None].unbind(1)))


class Network(nn.Module):
    """`operations` has the layer classes: torch's, or ComfyUI's, which can offload and take LoRAs."""

    checkpointing = False  # in training: compute each half block again for its gradient, to save memory

    def __init__(self, spec: Spec, operations: Any = nn, device: Any = None, dtype: torch.dtype | None = None) -> None:
        super().__init__()
        self.spec, dim, place = spec, spec.dim, {"device": device, "dtype": dtype}
        self.chunk = Portion(CHUNK_TOKENS, MIN_CHUNK_TOKENS)
        kinds = "Linear", "LayerNorm", "RMSNorm", "Conv3d"
        layers = SimpleNamespace(**{kind: partial(getattr(operations, kind), **place) for kind in kinds})
        layers.parameter = lambda *shape: nn.Parameter(torch.zeros(shape, device=device, dtype=dtype))
        patch = 1, spec.patch, spec.patch
        self.patch_embedding = layers.Conv3d(spec.channels, dim, patch, stride=patch)
        self.text_embedding = nn.Sequential(layers.Linear(spec.text_dim, dim), nn.GELU("tanh"), layers.Linear(dim, dim))
        self.time_embedding = nn.Sequential(layers.Linear(spec.freq_dim, dim), nn.SiLU(), layers.Linear(dim, dim))
        self.time_projection = nn.Sequential(nn.SiLU(), layers.Linear(dim, 6 * dim))
        self.blocks: Any = nn.ModuleList(Block(spec, layers, index) for index in range(spec.num_layers))
        self.head = Head(spec, layers)
        if spec.stage != "refine":
            self.speed_token_proj = layers.Linear(1, dim)
            self.speed_token_scale = layers.parameter(1) if spec.stage == "realtime" else layers.parameter()

    def compile_blocks(self) -> None:
        """Attention stays outside, so that one set of graphs serves every block, length of cache and kernel."""
        for name in "modulate", "turned_queries", "turned_keys", "add_seen", "text_queries", "feed_forward":
            compiled = torch.compile(getattr(Block, name))
            for block in self.blocks:
                setattr(block, name, partial(compiled, block))

    def read(self, context: Tensor) -> Text:
        """From the text encoder's output [B, rows, text_dim]; the same at every step."""
        words = self.text_embedding(context)
        layers = (block.cross_attn for block in self.blocks)
        return [(layer.keys(words).transpose(1, 2), layer.values(words).transpose(1, 2)) for layer in layers]

    def predict(
        self,
        latents: Tensor,  # [B, channels, F, H, W]
        timestep: Tensor,  # [B], from 0 to 1000
        texts: Sequence[Text],
        conditions: Conditions,
        attend: Attend = fastest_attention,
        *,
        wanted: int | None = None,
        stand_ins: Sequence[int] | None = None,
        first_frame: int = 0,
        recall: Recall | None = None,
    ) -> list[Tensor]:
        """The flow of the first `wanted` frames, once for each text.

        `stand_ins` names, for each frame, the one that is computed for it. A frame that another stands in for is still
        a key, with its own position and conditions.
        """
        spec, frames, device = self.spec, latents.shape[2], latents.device
        height, width = (side // spec.patch for side in latents.shape[3:])
        carried: Tensor | slice = slice(None)
        rows = None
        if stand_ins is not None:
            own = sorted(set(stand_ins))
            carried, rows = (torch.tensor(index, device=device) for index in (own, list(map(own.index, stand_ins))))
        time = self.time_embedding(_sinusoid(timestep, spec.freq_dim).to(latents))
        turns = rotations(range(first_frame, first_frame + frames), height, width, spec.dim // spec.num_heads, device)
        camera, scene = (_for_frames(part, latents) for part in (conditions.camera, conditions.scene))
        speed = None
        if conditions.speed is not None:
            speed = self.speed_token_proj(conditions.speed.to(latents))[:, None, None]
            speed = speed * self.speed_token_scale.to(latents)
        modulation = self.time_projection(time).unflatten(1, (6, -1))
        scene = scene if spec.global_context else None
        shared = _Pass(modulation, turns, camera, speed, scene, rows, attend, recall, self.chunk)

        asked = [carried] * (spec.num_layers - 1) + [slice(wanted)]  # the last block answers only what is wanted
        x = rearrange(self.patch_embedding(latents[:, :, carried]), "b d f h w -> b f (h w) d").contiguous()
        run: Any = partial(checkpoint, use_reentrant=False) if self.checkpointing and torch.is_grad_enabled() else _call
        before_text = run(self.blocks[0].mix, x, shared, asked[0])
        flows = []
        for text in texts:
            x = run(self.blocks[0].think, before_text, shared, text)
            for block in self.blocks[1:]:
                x = run(block.mix, x, shared, asked[block.index])
                x = run(block.think, x, shared, text)
            layout = "b f (h w) (p q c) -> b c f (h p) (w q)"
            flows.append(rearrange(self.head(x, time), layout, h=height, p=spec.patch, q=spec.patch))
        return flows


def _call(work: Callable[..., Tensor], *arguments: Any) -> Tensor:
    return work(*arguments)


def _for_norm(x: Tensor) -> Tensor:
    """In training the weights are float32, and the fused norm wants its input alike."""
    return x.float() if torch.is_autocast_enabled(x.device.type) else x


def _modulate(x: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, layer_norm(x, x.shape[-1:], eps=EPS), 1 + scale)


def _sinusoid(timestep: Tensor, size: int) -> Tensor:
    rates = 10_000.0 ** (-torch.arange(size // 2, dtype=torch.float64) / (size // 2))
    angles = torch.outer(timestep.cpu().double(), rates)
    return torch.cat([angles.cos(), angles.sin()], 1)


def _for_frames(rows: Tensor | None, latents: Tensor) -> Tensor | None:
    return None if rows is None else rows.to(latents).repeat(1, latents.shape[2] // rows.shape[1], 1)[:, :, None]


def _heads_first(x: Tensor) -> Tensor:
    return x.flatten(1, 2).transpose(1, 2)


def _attend_frames(attend: Attend, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return attend(_heads_first(q), k, v).transpose(1, 2).reshape(*q.shape[:3], -1)


def _in_chunks(chunk: Portion, work: Callable[..., Tensor], *tensors: Tensor) -> Tensor:
    frames, tokens = tensors[0].shape[1:3]

    def attempt(size: int) -> Tensor:
        count = min(frames, -(-frames * tokens // size))
        if count == 1:
            return work(*tensors)
        return torch.cat([work(*parts) for parts in zip(*(x.tensor_split(count, 1) for x in tensors), strict=True)], 1)

    # Checkpointing runs a pass again for its gradient, and it must then be cut alike.
    return attempt(CHUNK_TOKENS) if torch.is_grad_enabled() else chunk.run(attempt)
