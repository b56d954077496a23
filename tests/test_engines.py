"""The fused kernels against plain torch and autograd."""

import os
import subprocess
import sys

import fitting
import gpu_counts
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from panoroam.core.base.progress import silent
from panoroam.core.base.settings import FitSettings
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.compositors import plain as blending
from panoroam.core.splat.engines import cpu, plain, probe
from panoroam.core.splat.fit import Target, fit
from panoroam.core.splat.optimiser import SplatOptimiser
from panoroam.core.splat.render import Renderer

from conftest import REPOSITORY
from test_rendering import CAMERA, CPU, cloud

GPU = torch.cuda.is_available()
SEEDS = settings(derandomize=True, deadline=None, max_examples=5)


@pytest.fixture(scope="module", params=["numba", "triton"])
def engine(request):
    """With the device that it runs on. Without a GPU, Triton's kernels are interpreted."""
    if request.param == "numba":
        return cpu, CPU
    return pytest.importorskip("panoroam.core.splat.engines.triton_gpu"), torch.device("cuda" if GPU else "cpu")


def test_every_stage_of_a_step_agrees_with_autograd(engine):
    found, expected = (probe.trial(which, engine[1], 150, 29) for which in (engine[0], plain))
    assert 20 < expected["updates"].sum() < 150
    assert expected["pull"].max() > 0
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)


@SEEDS
@given(seed=st.integers(0, 999), size=st.integers(9, 50), height=st.integers(9, 50), spread=st.floats(0.3, 2))
def test_any_camera_gets_the_same_picture(engine, seed, size, height, spread):
    table, camera = cloud(200, seed).table().to(engine[1]), Camera(CAMERA.position, CAMERA.axes, size, spread, height)

    def picture(which):
        placed = which.place(table, camera)
        return blending.composite(placed.ellipses, which.tile(placed.ellipses, placed.depths, size, height))

    error = (picture(engine[0]) - picture(plain)).abs()
    assert error.max() < 1 / 255  # a pixel right on the cut-off may fall either way
    assert error.mean() < 1e-5


@pytest.mark.parametrize("shape", [(11, 11), (12, 17), (20, 14)])
def test_the_loss_gradient_holds_at_every_border(engine, shape):
    image, truth = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0)).to(engine[1])
    truth[:, :4] = image[:, :4]  # as where pixels are left out
    torch.testing.assert_close(
        engine[0].loss_gradient(image, truth), plain.loss_gradient(image, truth), atol=1e-4, rtol=1e-3
    )


def test_later_steps_and_their_bounds_agree(engine):
    """Steep slopes that keep their sign take scales, opacities and colours to their limits."""

    def after_steps(which):
        optimiser = SplatOptimiser(
            cloud(60, 3), FitSettings(scale_rate=0.3, opacity_rate=2, colour_rate=0.2), engine[1]
        )
        slopes = torch.randn(60, 9, generator=torch.Generator().manual_seed(0)).to(engine[1])
        for step in range(5):
            camera = Camera(CAMERA.position, look(0.2 * step), 28)
            placed = which.place(optimiser.table, camera, raw=True)
            which.update(optimiser, camera, placed, slopes[placed.index], step / 5)
        return optimiser

    found, expected = after_steps(engine[0]), after_steps(plain)
    assert (expected.table[:, 3:6].amax(1) == expected.largest).any()
    assert {0, 1} <= set(expected.table[:, 11:].flatten().tolist())
    torch.testing.assert_close(found.state, expected.state, atol=2e-3, rtol=2e-3)


def test_splats_at_one_depth_keep_their_order_and_broken_ones_touch_nothing(engine):
    ellipses = torch.tensor([[4, 4, 1, 0, 1, 0.9, 1, 1, 1]] * 5, device=engine[1])
    ellipses[1, 0], depths = torch.nan, ellipses.new_tensor([2, 2, 2, 1, 2])
    assert engine[0].tile(ellipses, depths, 8).members.tolist() == [3, 0, 2, 4]


def test_a_fit_among_other_splats_ends_where_the_plain_one_does(engine):
    own, others = cloud(40, 4, 0.3), cloud(20, 5, 0.3)
    target = Target(Camera(CAMERA.position, CAMERA.axes, 16), np.full((16, 16, 3), 99, np.uint8), np.eye(16) == 0)
    away = Target(Camera(np.array([9, 0, 0]), look(0), 16), target.image)

    def fitted(which):
        with fitting.forced("torch", which):
            splats = fit(own, iter([target, away, target]), 40, FitSettings(steps=3), engine[1], silent, others)
            return splats.table(), Renderer(splats, engine[1]).view(CAMERA)

    assert (fitted(plain)[0] - own.table()).abs().max() > 0.01
    torch.testing.assert_close(fitted(engine[0]), fitted(plain), atol=5e-3, rtol=1e-3)


def test_an_engine_that_errs_is_passed_over(monkeypatch):
    monkeypatch.setattr(probe, "_triton", lambda: cpu)
    assert probe.triton_fault.__wrapped__(CPU) is None
    monkeypatch.setattr(cpu, "update", lambda *arguments: None)
    assert "not close" in probe.triton_fault.__wrapped__(CPU)


@pytest.mark.skipif(GPU, reason="it counts the interpreter's launches")
def test_a_step_through_triton_is_few_launches_and_one_wait():
    counts = gpu_counts.calls_in_a_step(pytest.importorskip("panoroam.core.splat.engines.triton_gpu"))
    assert (counts["launches"] <= 30, counts["waits"]) == (True, 1)


def test_the_triton_kernels_compile_for_a_gpu_that_is_not_here(tmp_path):
    pytest.importorskip("triton")
    variables = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, REPOSITORY / "tests/compile_triton.py"], env=variables, check=True)
    assert len(list(tmp_path.glob("*/*.cubin"))) == 8


def test_beside_its_chunks_a_plain_step_holds_under_1500_bytes_for_each_splat_in_view(monkeypatch):
    monkeypatch.setattr(blending, "GPU_CHUNK", 2**10)
    few, many = (gpu_counts.plain_peak(count, 64) for count in (10_000, 20_000))
    assert many - few < 10_000 * 1500


@pytest.mark.gpu
def test_on_a_gpu_a_plain_fit_of_four_million_splats_stays_within_8_gb():
    camera, settings = Camera(np.zeros(3), look(0), 1024), FitSettings(steps=2)
    targets = iter([Target(camera, np.zeros((1024, 1024, 3), np.uint8))] * 2)
    torch.cuda.reset_peak_memory_stats()
    with fitting.forced("torch", plain):
        fit(fitting.wall(4_000_000), targets, 4_000_000, settings, torch.device("cuda"), silent)
    assert 1e9 < torch.cuda.max_memory_allocated() <= 8e9
