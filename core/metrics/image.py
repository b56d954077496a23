"""Likeness of two images, [H, W, C] in 0..1."""

import torch
from torch import Tensor
from torch.nn.functional import conv2d

WINDOW = tuple(torch.softmax(-torch.arange(-5.0, 6.0).square() / (2 * 1.5**2), 0).tolist())
CONSTANTS = 0.01**2, 0.03**2  # that steady SSIM where it is dark, and where it is flat


def ssim(image: Tensor, truth: Tensor, stride: int = 1) -> Tensor:
    """Mean structural similarity under an 11-pixel Gaussian window (Wang et al. 2004), placed every `stride` pixels."""
    window = image.new_tensor(WINDOW)
    moments = torch.cat([image, truth, image * image + truth * truth, image * truth], -1)
    channels = moments.shape[-1]
    moments = moments[None].permute(0, 3, 1, 2)  # channels last in memory: several times quicker on a CPU
    moments = conv2d(moments, window.view(-1, 1).repeat(channels, 1, 1, 1), stride=(stride, 1), groups=channels)
    moments = conv2d(moments, window.repeat(channels, 1, 1, 1), stride=(1, stride), groups=channels)
    a, b, squares, product = moments.contiguous().chunk(4, 1)
    mean_product, mean_squares = a * b, a * a + b * b
    luminance = (2 * mean_product + CONSTANTS[0]) / (mean_squares + CONSTANTS[0])
    structure = (2 * (product - mean_product) + CONSTANTS[1]) / (squares - mean_squares + CONSTANTS[1])
    return (luminance * structure).mean()
