"""Panoramas to views and back, beside py360convert. Both sides use OpenCV's remap, with the same interpolation."""

import math
from itertools import count

import cv2
import inputs
import numpy as np
import py360convert
from measure import timed

from panoroam.core.panorama.files import read_panorama
from panoroam.core.sphere.cameras import CUBE, Camera, CubeStitcher, look
from panoroam.core.sphere.directions import to_pixels
from panoroam.core.sphere.images import Sampler


def rows(size, device, folder):
    image, turns = read_panorama(inputs.panorama(folder, size)[0]).image, count()
    height, side, given = len(image), len(image) // 2, f"{image.shape[1]} wide"
    cube, stitcher = [Camera(inputs.ORIGIN, axes, side) for axes in CUBE], CubeStitcher(height)
    maps = [to_pixels(camera.rays(), height) for camera in cube]

    def faces_of(cameras):
        sampler = Sampler(image)
        return [sampler(camera.rays()) for camera in cameras]

    def looked_up(picture, places, interpolation):
        return "remap alone", lambda: [cv2.remap(picture, part, None, interpolation) for part in places]

    def stitched(rows):
        return py360convert.c2e(faces, rows, 2 * rows, cube_format="list")

    # py360convert keeps the maps that it has made, so a direction or a size that repeats costs it less.
    yield timed(
        "A view in a new direction",
        given,
        lambda: faces_of([Camera(inputs.ORIGIN, look(math.radians(next(turns)), math.radians(10)), side)]),
        baseline=("py360convert", lambda: py360convert.e2p(image, 90, next(turns), 10, (side, side), mode="bicubic")),
        limit=looked_up(image, maps[:1], cv2.INTER_CUBIC),
    )
    yield timed(
        "The same six faces again",
        given,
        lambda: faces_of(cube),
        baseline=("py360convert", lambda: py360convert.e2c(image, side, "bicubic", "list")),
        limit=looked_up(image, maps, cv2.INTER_CUBIC),
    )
    faces = faces_of(stitcher.cameras(inputs.ORIGIN))
    remap, sizes = looked_up(np.concatenate(faces), [stitcher.pixels], cv2.INTER_LINEAR), count(height + 4, 4)
    first, again = ("py360convert", lambda: stitched(next(sizes))), ("py360convert", lambda: stitched(height))
    yield timed("Faces to a panorama of a new size", given, lambda: CubeStitcher(height)(faces), baseline=first)
    yield timed("Faces to a panorama again", given, lambda: stitcher(faces), baseline=again, limit=remap)
