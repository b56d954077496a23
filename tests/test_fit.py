import numpy as np
import pytest
import torch
from skimage.metrics import peak_signal_noise_ratio

from panoroam.core.base.progress import silent
from panoroam.core.base.settings import PRESETS, FitSettings, RingSettings
from panoroam.core.depth.depth import Depth
from panoroam.core.jobs.explore import explore
from panoroam.core.jobs.fitting import fit_surface
from panoroam.core.panorama.panorama import Panorama
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import Camera, turned_cube
from panoroam.core.splat.optimiser import SplatOptimiser
from panoroam.core.splat.render import Renderer
from panoroam.core.splat.seed import seed_splats
from panoroam.core.surface.surface import Surface
from panoroam.core.trajectory.planner import plan_ring

import truth
from test_rendering import cloud

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def world():
    room = generate_room(3)
    panorama, distance = room.panorama(np.zeros(3), 192)
    surface = Surface.build(panorama, Depth(distance))
    ring = plan_ring(surface, RingSettings())
    return room, explore(surface, ring, PRESETS["draft"].explore.override(stops=6), silent), ring


def scores(room, splats, positions):
    """Mean PSNR against the ray-cast room, and the share of pixels that its splats, less the backdrop, leave open."""
    near = splats.from_table(splats.table()[splats.means.norm(dim=1) < 50])
    values, open_pixels = [], []
    for camera in (c for place in positions for c in turned_cube(place, 96, np.random.default_rng(9))):
        fine = room.colour(camera.position, Camera(camera.position, camera.axes, 192).rays())
        picture = Renderer(splats, CPU).view(camera)[..., :3].numpy()
        values.append(peak_signal_noise_ratio(fine.reshape(96, 2, 96, 2, 3).mean((1, 3)), picture, data_range=1))
        solid = room.distance(camera.position, camera.rays()) > 0
        open_pixels.append(((Renderer(near, CPU).view(camera)[..., 3].numpy() < 0.5) & solid).mean())
    return np.mean(values), np.mean(open_pixels)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_fitting_improves_views_it_was_not_given(world, device):
    room, surface, ring = world
    places = ring.sample(7)[::2]
    before, after = (
        scores(room, fit_surface(surface, ring, FitSettings(steps=steps), torch.device(device), silent), places)
        for steps in (0, 150)
    )
    assert after[0] > max(before[0] + 0.3, 27)
    assert after[1] < 2e-3


def test_a_seed_repeats_its_result_even_in_inference_mode(world):
    def run(seed):
        return fit_surface(*world[1:], FitSettings(steps=8, seed=seed), CPU, silent).table()

    with torch.inference_mode():
        first = run(1)
    assert torch.equal(first, run(1))
    assert not torch.equal(first, run(2))


def test_plain_walls_get_large_splats_and_the_paper_one_a_pixel():
    image, distance = truth.cast(np.zeros(3), truth.rays(512))
    surface = Surface.build(Panorama(image), Depth(distance))
    merged = seed_splats(surface, FitSettings(), 10**6)
    assert len(merged) < distance.size / 4
    assert truth.gap(merged.means.numpy()).max() < 0.02
    assert len(seed_splats(surface, PRESETS["paper"].fit, 10**6)) == distance.size


def test_the_budget_holds_on_noise():
    rng = np.random.default_rng(0)
    distance = truth.cast(np.zeros(3), truth.rays(256))[1] * rng.uniform(0.8, 1, (256, 512)).astype(np.float32)
    surface = Surface.build(Panorama(rng.integers(256, size=(256, 512, 3), dtype=np.uint8)), Depth(distance))
    ring = plan_ring(surface, RingSettings())
    surface = explore(surface, ring, PRESETS["draft"].explore.override(stops=2), silent)
    splats = fit_surface(surface, ring, FitSettings(steps=8, densify_every=2, max_splats=50_000), CPU, silent)
    assert 25_000 < len(splats) <= 50_000
    assert splats.table().isfinite().all()


def test_densify_prunes_the_transparent_and_splits_the_pulled_within_budget():
    splats = cloud(10, 0)
    splats.opacities[:] = torch.tensor([0.001, *[0.5] * 9])
    optimiser = SplatOptimiser(splats, FitSettings(), CPU)
    optimiser.pull[4], optimiser.pull[7] = 2, 1
    optimiser.densify(10)
    after = optimiser.splats()
    torch.testing.assert_close(after.means[[0, 1, 2, 4, 5, 6, 7, 8]], splats.means[[1, 2, 3, 5, 6, 7, 8, 9]])
    torch.testing.assert_close(after.means[[3, 9]].mean(0), splats.means[4])
    assert after.scales[9].max() < splats.scales[4].max()


def test_a_panorama_larger_than_the_mesh_keeps_its_detail(world, monkeypatch):
    room, surface, ring = world
    monkeypatch.setattr("panoroam.core.surface.surface.SURFACE_WIDTH", 192)
    depth, found = Depth(room.panorama(np.zeros(3), 96)[1]), []
    for panorama in surface.panorama.at_most(192), surface.panorama:
        splats = fit_surface(Surface.build(panorama, depth), ring, FitSettings(steps=30), CPU, silent)
        found.append(scores(room, splats, np.zeros((1, 3)))[0])
    assert found[1] > found[0] + 1
