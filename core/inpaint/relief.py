"""Give depth to what a model has painted into a hole (RoamScene3D III-C3)."""

from dataclasses import replace

import numpy as np

from ..depth.depth import invert
from ..depth.edges import ramps
from ..depth.estimate import predict_holes
from ..depth.model import DepthModel
from ..sphere.directions import panorama_rays
from ..sphere.images import dilate
from ..surface.layer import NO_PLANE
from ..surface.surface import Surface, View

RIM = 1 / 128  # of the panorama's height: nearer to a hole's edge, a model mixes in the foreground
STANDS_OUT = 0.88  # of the background's distance


def with_relief(surface: Surface, view: View, holes: np.ndarray, model: DepthModel) -> View:
    """`view` has the background continued across its holes. What the model sees well in front of it moves there."""
    rim = max(1, round(RIM * len(holes)))
    inner = ~dilate(~holes, rim)
    if not (wide := ~dilate(~inner, rim)).any():
        return view
    predicted = predict_holes(view.image, view.distance * ~holes, wide, model)
    predicted = np.where(predicted > 0, predicted, view.distance)
    sure = inner & (predicted < STANDS_OUT * view.distance) & ~ramps(invert(predicted))
    sure[sure] = ~surface.free_space.contains(view.position + panorama_rays(len(holes))[sure] * predicted[sure, None])
    sure = dilate(~dilate(~sure, rim), rim)  # specks and slivers would float
    return replace(view, distance=np.where(sure, predicted, view.distance), plane=np.where(sure, NO_PLANE, view.plane))
