"""Measures of sets of pictures, from what a network made of each."""

import warnings
from collections.abc import Iterable
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn

from .video import Figure


def frechet_distance(made: Iterable[np.ndarray], real: Iterable[np.ndarray]) -> Figure:
    """Between Gaussians fitted to two sets of features, which come in batches [N, D]."""
    from torchmetrics.image.fid import FrechetInceptionDistance

    distance = None
    for batch, is_real in chain(((batch, False) for batch in made), ((batch, True) for batch in real)):
        if distance is None:
            (unchanged := nn.Identity()).num_features = torch.tensor(batch.shape[1])
            distance = FrechetInceptionDistance(unchanged)
        distance.update(torch.from_numpy(batch).double(), is_real)
    if distance is None or min(distance.real_features_num_samples, distance.fake_features_num_samples) < 2:
        return "it takes two frames or more"
    return max(float(distance.compute()), 0.0)


def inception_score(logits: Tensor) -> float:
    """Of [N, classes], as one set."""
    from torchmetrics.image.inception import InceptionScore

    with warnings.catch_warnings(), torch.random.fork_rng([]):  # it shuffles
        warnings.simplefilter("ignore", UserWarning)  # that it keeps the logits, and that one set has no deviation
        return float(InceptionScore(nn.Identity(), splits=1)(logits.double().cpu())[0])
