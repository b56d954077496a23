"""More detail for the splats than the mesh has."""

from dataclasses import replace

import cv2
import numpy as np

from ..base.progress import Progress, track
from ..base.settings import DETAIL_WIDTH, SURFACE_WIDTH
from ..depth.depth import invert
from ..depth.edges import without_fringes
from ..depth.prepare import resize_sharp
from ..inpaint.upscale import Upscaler, upscale
from ..panorama.panorama import Panorama
from ..sphere.images import dilate
from ..surface.layer import Layer
from ..surface.surface import Surface


def enlarged(panorama: Panorama, upscaler: Upscaler, progress: Progress) -> Panorama:
    """Twice as large, up to the most that splats use. One that is large already keeps its own pixels."""
    if 2 * panorama.height < 0.75 * DETAIL_WIDTH:
        panorama = Panorama(upscale(panorama.image, upscaler, progress=progress))
    return panorama.at_most(DETAIL_WIDTH)


def recoloured(surface: Surface, source: Panorama) -> Surface:
    """The same mesh, coloured by a larger `source`."""
    first = _finer(surface.layers[0], source.image)
    fringe = -(-surface.fringe * source.height // surface.panorama.height)
    first = replace(first, image=without_fringes(first.image, invert(first.distance), fringe))
    return replace(surface, panorama=source, layers=(first, *surface.layers[1:]))


def with_detail(surface: Surface, source: Panorama, upscaler: Upscaler, progress: Progress) -> Surface:
    """Recoloured, and with its wide patches upscaled up to the mesh's own size."""
    surface, patches = recoloured(surface, source), []
    for patch in track(surface.layers[1:], "Upscaling fills", progress):
        wide = ~dilate(patch.distance == 0, 3)
        worthwhile = wide.any() and 2 * len(wide) < min(SURFACE_WIDTH, 2 * source.height)
        patches.append(_finer(patch, upscale(patch.image, upscaler, where=wide)) if worthwhile else patch)
    return replace(surface, layers=(surface.layers[0], *patches))


def _finer(layer: Layer, image: np.ndarray) -> Layer:
    plane = cv2.resize(layer.plane.view(np.uint8), image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
    return Layer(layer.origin, image, invert(resize_sharp(invert(layer.distance), len(image))), plane.view(np.int8))
