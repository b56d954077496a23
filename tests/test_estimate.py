"""Depth from a model of flat views, against ray-cast truth."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import panoroam
from panoroam.core.depth.depth import Depth, invert
from panoroam.core.depth.estimate import predict_holes
from panoroam.core.depth.normals import follow_normals
from panoroam.core.inpaint.relief import with_relief
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import icosahedron
from panoroam.core.sphere.directions import even_directions, panorama_rays
from panoroam.core.surface.surface import Surface, View

from random_models import ImperfectDepth, depth_error

RAYS = panorama_rays(256)
IMAGE = torch.tensor(RAYS + 1) / 2


@pytest.fixture(scope="module")
def room():
    return generate_room(21)


class Known:
    """A world given by its inverse distance in each direction."""

    def __init__(self, inverse):
        self.inverse = inverse

    def distance(self, position, rays):
        return invert(self.inverse(rays))


def box(rays):
    return np.maximum(rays / (3, 1.3, 2.5), -rays / (2, 1.4, 4)).max(-1)


def test_twenty_views_cover_the_sphere_evenly():
    axes = np.array([camera.axes[2] for camera in icosahedron(8, 1)])
    assert np.sort(axes @ axes.T, 1)[:, -4:-1] == pytest.approx(np.full((20, 3), 5**0.5 / 3), abs=1e-6)
    assert (
        np.bincount(np.concatenate([camera.find(even_directions(999))[0] for camera in icosahedron(8, 1)])).min() >= 2
    )


@pytest.mark.parametrize("kind", ["depth", "disparity"])
def test_a_room_comes_out_in_metres_with_its_sky(room, kind):
    truth, found = room.distance(np.zeros(3), RAYS), panoroam.estimate_depth(IMAGE, ImperfectDepth(room, kind)).numpy()
    error, scale = depth_error(found, truth)
    assert error < 0.012
    assert scale == pytest.approx(1, abs=0.02)
    assert (found[truth == 0] == 0).mean() > 0.6  # the rest is the blurred rim of small panes
    assert (found[truth > 0] == 0).mean() < 1e-3


def test_open_sky_that_a_model_calls_zero_is_sky():
    def field(rays):
        return np.maximum(-rays[..., 1] / 1.4, (rays[..., 0] > 0.8) / 6)

    class Clamped(ImperfectDepth):
        def __call__(self, views, fov):
            return super().__call__(views, fov).sub(5e-4).clamp(min=0)

    found, truth = panoroam.estimate_depth(IMAGE, Clamped(Known(field), "disparity")).numpy(), invert(field(RAYS))
    assert (found[truth == 0] == 0).mean() > 0.99
    assert depth_error(found, truth * (truth < 15))[0] < 0.03


def test_normals_iron_out_ripples():
    sides = np.concatenate([RAYS / (3, 1.3, 2.5), -RAYS / (2, 1.4, 4)], -1).argmax(-1)
    rippled = box(RAYS) * (1 + 0.01 * np.sin(40 * RAYS @ (1, 0.5, -0.7)))
    ironed = follow_normals(rippled, np.eye(3)[sides % 3])
    assert np.abs(ironed / box(RAYS) - 1).mean() < 0.3 * np.abs(rippled / box(RAYS) - 1).mean()

    class Rippling(ImperfectDepth):
        def __call__(self, views, fov):
            return super().__call__(views, fov) * (1 + 0.03 * torch.sin(80 * views @ torch.tensor([1, 0.5, -0.7])))

    class WithNormals(Rippling):
        def normals(self, views, fov):
            rays = 2 * views.numpy() - 1
            world = np.concatenate([rays / (3, 1.3, 2.5), -rays / (2, 1.4, 4)], -1).argmax(-1) % 3
            return np.array([camera.axes.T[axis] for camera, axis in zip(icosahedron(8, 1), world, strict=True)])

    plain, helped = (
        depth_error(panoroam.estimate_depth(IMAGE, model(Known(box), "depth")).numpy(), invert(box(RAYS)))[0]
        for model in (Rippling, WithNormals)
    )
    assert helped < 0.7 * plain


def test_a_hole_is_filled_in_the_known_unit_by_few_views():
    def with_crate(rays):
        return np.where(rays @ (0.8, 0, 0.6) > 0.985, 1 / 1.5, box(rays))

    class Counting(ImperfectDepth):
        def __call__(self, views, fov):
            self.views = len(views)
            return super().__call__(views, fov)

    holes, truth, model = (
        RAYS @ (0.8, 0, 0.6) > 0.95,
        invert(with_crate(RAYS)),
        Counting(Known(with_crate), "disparity"),
    )
    found = predict_holes(IMAGE.numpy(), truth * ~holes, holes, model)
    assert np.median(np.abs(found / truth - 1)[holes]) < 0.02
    assert model.views <= 6

    # Where nothing has seen through it, the crate stands out of the wall that was continued across the hole.
    view, crate = (
        View(np.zeros(3), IMAGE.numpy(), invert(box(RAYS)), np.zeros(holes.shape, np.int8), ~holes),
        truth == 1.5,
    )
    for source, expected in (0.5, 1.5), (10, view.distance[crate].mean()):
        surface = Surface.build(
            generate_room(0).panorama(np.zeros(3), 32)[0], Depth(np.full((32, 64), source, np.float32))
        )
        shaped = with_relief(surface, view, holes, model).distance
        assert np.median(shaped[crate]) == pytest.approx(expected, rel=0.05)
        assert np.array_equal(shaped[~holes], view.distance[~holes])


def test_a_faulty_model_is_named():
    for kind, answer, message in (
        ("inverse", 1, "kind"),
        ("depth", np.nan, "not numbers"),
        ("depth", 0, "nothing below"),
    ):

        def model(views, fov, answer=answer):
            return torch.full(views.shape[:3], float(answer))

        model.kind = kind
        with pytest.raises(panoroam.InputError, match=message):
            panoroam.estimate_depth(IMAGE[::4, ::4], model)


@pytest.mark.accept
@pytest.mark.parametrize("scene", ["kitchen", "living_room", "sponza"])
def test_the_judge_accepts_the_depth(shared, scene):
    judged = subprocess.run(
        [sys.executable, shared / "judge/judge.py", "depth", scene], check=True, capture_output=True
    )
    print(scene, figures := json.loads(judged.stdout))
    assert all(kind["error_pct"] <= 1.5 and abs(kind["scale"] - 1) <= 0.12 for kind in figures.values())
