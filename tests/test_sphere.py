import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from panoroam.core.metrics.image import ssim
from panoroam.core.sphere.cameras import Camera, CubeStitcher, look, turned_cube
from panoroam.core.sphere.directions import panorama_rays, to_pixels
from panoroam.core.sphere.images import Sampler, resize

import truth


def test_axes_fall_where_the_conventions_say():
    forward, right, left, up = to_pixels(np.array([[1, 0, 0], [0, 0, 5], [0, 0, -1], [1, 1, 0]]), 100)
    np.testing.assert_allclose(
        [forward, right, left, up], [[99.5, 49.5], [149.5, 49.5], [49.5, 49.5], [99.5, 24.5]], atol=1e-4
    )


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(2, 200))
def test_pixels_and_rays_are_inverse(height):
    np.testing.assert_allclose(panorama_rays(height), truth.rays(height), atol=1e-6)
    np.testing.assert_allclose(
        to_pixels(truth.rays(height), height), np.indices((height, 2 * height))[::-1].transpose(1, 2, 0), atol=2e-3
    )


def test_sampling_and_resizing_cross_the_seam_and_the_poles():
    directions = np.vstack([np.random.default_rng(0).normal(size=(5000, 3)), [[-1, 0, 0], [0, 1, 0], [0, -1, 0]]])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    coded = truth.rays(64).astype(np.float32)
    np.testing.assert_allclose(Sampler(coded)(directions), directions, atol=5e-3)
    np.testing.assert_allclose(resize(coded, 150), truth.rays(150), atol=2e-3)


@pytest.mark.parametrize("shape", [(), (0, 4), (5, 7), (2, 3, 4), (1, 32767), (32767, 1)])
def test_directions_may_come_in_any_shape(shape):
    directions = np.random.default_rng(0).normal(size=(*shape, 3))
    directions /= np.linalg.norm(directions, axis=-1, keepdims=True)
    coded = truth.rays(64).astype(np.float32)
    np.testing.assert_allclose(Sampler(coded)(directions), directions, atol=5e-3)
    np.testing.assert_allclose(Sampler(coded[..., 0], coded[..., 1] > 0)(directions), directions[..., 0], atol=0.04)


def test_a_camera_has_the_right_on_its_right_and_up_at_its_top():
    top_right = Camera(np.zeros(3), look(0), 2).rays()[0, 1]
    np.testing.assert_allclose(top_right / top_right[0], [1, 0.5, 0.5], atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_turned_cube_sees_every_direction_once(seed):
    cameras = turned_cube(np.zeros(3), 8, np.random.default_rng(seed))
    local = np.stack([truth.rays(32) @ camera.axes.T for camera in cameras])
    assert ((np.abs(local[..., :2]).max(-1) < local[..., 2]).sum(0) == 1).all()


def test_stitched_faces_make_the_panorama():
    stitcher = CubeStitcher(96)
    faces = [camera.rays() for camera in stitcher.cameras(np.zeros(3))]
    np.testing.assert_allclose(stitcher(faces), truth.rays(96), atol=2e-3)


def test_ssim_matches_scikit_image():
    rng = np.random.default_rng(0)
    a = rng.random((40, 48, 3), np.float32)
    b = (a + rng.normal(0, 0.2, a.shape)).astype(np.float32)
    expected = structural_similarity(
        a, b, channel_axis=2, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    assert float(ssim(torch.tensor(a), torch.tensor(b))) == pytest.approx(expected, abs=1e-4)
