"""First values for weights that no base model supplies."""

import torch
from einops import rearrange
from torch import Tensor, nn

from ..core.omniroam.attention import spatial_pairs
from ..core.omniroam.network import Network

NEARBY = 3.0  # the bias and gain of the channels that make attention local
OFFSET = 2.0  # a constant part of every token, per channel; beside it, the norms hardly depend on the rest


def at_rest(name: str, value: Tensor) -> None:
    """One of OmniRoam's additions, such that the base model does what it did."""
    if name.endswith("projector.weight"):
        nn.init.eye_(value)
    elif name == "speed_token_proj.weight":
        nn.init.normal_(value, std=0.01)
    else:
        nn.init.constant_(value, 0.1 if name == "speed_token_scale" else 0)


@torch.no_grad()
def from_scratch(network: Network) -> None:
    """With nothing to preserve, gates start open. At rest, a small model is very slow to notice its path."""
    for name, value in network.named_parameters():
        if "projector" in name:
            at_rest(name, value)
        elif name == "speed_token_scale":
            value.fill_(0.5)
        elif name.startswith("blocks") and name.endswith("modulation"):
            value[:, [2, 5]] = 0.5


@torch.no_grad()
def ready_to_copy(network: Network) -> None:
    """Refine's answer is mostly its source, and from random weights a small model takes long to learn even that."""
    _look_nearby(network)
    _pass_input_through(network)


def _look_nearby(network: Network) -> None:
    """Equal biases in the pairs that turn fastest with row and column: a token attends to its place in every frame."""
    heads = network.spec.num_heads
    pairs, spatial = network.spec.dim // heads // 2, spatial_pairs(network.spec.dim // heads)
    fastest = [pairs - axis * spatial + rank for axis in (1, 2) for rank in range(min(2, spatial))]
    for attention in (block.self_attn for block in network.blocks):
        for layer, norm in (attention.q, attention.norm_q), (attention.k, attention.norm_k):
            layer.bias.view(heads, pairs, 2)[:, fastest, 0] = NEARBY
            norm.weight.view(heads, pairs, 2)[:, fastest] = NEARBY


def _pass_input_through(network: Network) -> None:
    """The head undoes the embedding. The flow is mostly the input's own noise, and what is not copied stays in it."""
    dim, embedding = network.spec.dim, network.patch_embedding
    if (size := embedding.weight[0].numel()) < dim:
        axes = torch.linalg.qr(torch.randn(dim, size + 1))[0]
        embedding.weight.copy_(axes[:, :size].reshape_as(embedding.weight))
        embedding.bias.copy_(axes[:, size] * OFFSET * dim**0.5)
        network.head.head.weight.copy_(1.2 * OFFSET * rearrange(embedding.weight, "d c 1 p q -> (p q c) d"))
