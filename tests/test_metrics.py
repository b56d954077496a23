"""The formulas, against cases worked by hand and other people's implementations."""

import math

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import save_file
from scipy.linalg import sqrtm
from skimage import data

from panoroam import InputError
from panoroam.core.metrics.autoencoder import Encoder
from panoroam.core.metrics.natural import BLANK, Brisque, Niqe, brisque_features, fit_gaussian
from panoroam.core.metrics.sets import frechet_distance, inception_score
from panoroam.core.metrics.video import FROZEN, loop_consistency, mean_psnr, window_psnr

# From OpenCV 5.1's QualityBRISQUE_computeFeatures, for scikit-image's cat.
OPENCV = """1.412 0.2311 0.53 0.0506 0.0563 0.107 0.532 0.0217 0.0693 0.091 0.537 -0.0349 0.0987 0.0639 0.516 0.0036
0.079 0.0826 1.553 0.3009 0.58 0.0063 0.1286 0.1365 0.59 -0.0289 0.1432 0.1087 0.593 -0.0362 0.1419 0.0997 0.567
-0.0279 0.1447 0.1105"""


def turned(*degrees):
    return np.array([[math.cos(math.radians(angle)), math.sin(math.radians(angle))] for angle in degrees])


def test_loop_consistency_by_hand():
    assert loop_consistency(3 * turned(*[0] * 5, 90, 180, *[60] * 5)) == pytest.approx((1 + 0.5) / (1 - 0.5))
    assert loop_consistency(turned(*[0] * 20)) == FROZEN
    assert "infinite" in loop_consistency(turned(*[0] * 5, 90, *[0] * 5))
    assert "10 frames" in loop_consistency(turned(*range(10)))


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.integers(11, 40), st.integers(0, 99))
def test_loop_consistency_is_the_papers_two_sums(f, seed):
    frames = [None, *np.random.default_rng(seed).normal(1, size=(f, 7))]  # the paper counts from 1

    def sim(p, q):
        return frames[p] @ frames[q] / np.linalg.norm(frames[p]) / np.linalg.norm(frames[q])

    s1 = sum(sim(p, f - q + 1) for q in range(1, 6) for p in range(1, 6)) / 25
    s2 = sum(sim(p, q) for p in range(1, 6) for q in range(6, f - 4)) / (5 * (f - 10))
    assert loop_consistency(np.array(frames[1:])) == pytest.approx((1 - s2) / (1 - s1))


def test_windows_are_those_that_the_video_reaches():
    assert window_psnr(np.arange(81.0)) == {"psnr_25": 22.5, "psnr_55": 52.5, "psnr_75": 72.5}
    assert window_psnr(np.arange(641.0))["psnr_635"] == 632.5
    assert window_psnr(np.arange(25.0)) == {}
    assert "infinite" in mean_psnr(np.array([20, np.inf]))


def test_frechet_distance():
    assert frechet_distance([np.array([[0.0], [2]])], [np.array([[1.0], [7]])]) == pytest.approx(3**2 + 8)
    rng = np.random.default_rng(0)
    made, real = (rng.normal(mean, size=(90, 5)) @ rng.normal(size=(5, 5)) for mean in (0, 1))
    a, b = np.cov(made.T), np.cov(real.T)
    expected = ((made.mean(0) - real.mean(0)) ** 2).sum() + np.trace(a + b - 2 * sqrtm(a @ b).real)
    assert frechet_distance(np.split(made, 3), [real]) == pytest.approx(expected)
    assert "two frames" in frechet_distance([made[:1]], [real])


def test_inception_score_counts_the_classes_that_are_seen():
    assert inception_score(50 * torch.eye(10)[[0, 1, 2, 3] * 5]) == pytest.approx(4)
    assert inception_score(torch.arange(10.0).repeat(20, 1)) == pytest.approx(1)


def test_the_fit_finds_known_distributions():
    rng = np.random.default_rng(0)
    assert fit_gaussian(rng.normal(0, 3, (500, 500))) == pytest.approx((2, 0, 3, 3), abs=0.03)
    # Laplace, with scales 1 to the left and 3 to the right: a quarter of its mass is on the left, and its mean is 2.
    lopsided = rng.exponential(size=(500, 500)) * rng.choice([-1, 3], (500, 500), p=[0.25, 0.75])
    assert fit_gaussian(lopsided) == pytest.approx((1, 2, 2**0.5, 3 * 2**0.5), abs=0.03)


def test_brisque_takes_opencvs_features_and_files(tmp_path):
    cat, expected = data.chelsea(), np.array(OPENCV.split(), float)
    np.testing.assert_allclose(brisque_features(cat), expected, atol=1e-3)
    limits = cv2.FileStorage(str(tmp_path / "range.yml"), cv2.FILE_STORAGE_WRITE)
    limits.write("range", np.stack([expected, expected + 4]))  # so that each of the cat's features becomes -1
    limits.release()
    (tmp_path / "model.yml").write_text(
        "%YAML:1.0\n---\nopencv_ml_svm:\n  kernel:\n    gamma: 0.05\n"
        f"  support_vectors:\n    - {[-1.0] * 36}\n    - {[0.0] * 36}\n"
        "  decision_functions:\n    -\n      rho: -7.\n      alpha: [30., -10.]\n"
    )
    brisque = Brisque.read(tmp_path / "model.yml", tmp_path / "range.yml")
    assert brisque(cat) == pytest.approx(30 - 10 * math.exp(-0.05 * 36) + 7, abs=0.01)
    assert brisque(cat * 0 + 77) == BLANK
    (tmp_path / "junk.yml").write_text("junk")
    for names in ("range.yml", "range.yml"), ("model.yml", "model.yml"), ("junk.yml", "range.yml"):
        with pytest.raises(InputError, match="cannot be read"):
            Brisque.read(*(tmp_path / name for name in names))


def test_niqe_agrees_with_mmagic(tmp_path):
    np.savez(tmp_path / "model.npz", mu_pris_param=np.full((1, 36), 0.3), cov_pris_param=np.eye(36) / 1000)
    niqe, cat = Niqe.read(tmp_path / "model.npz"), data.chelsea()
    assert niqe(cat) == pytest.approx(63.716, rel=2e-3)  # MMagic 1.2's niqe_core, with the same made-up model
    assert niqe(cat * 0 + 77) == BLANK
    assert "192" in niqe(cat[:191])


def test_faeds_features_do_not_depend_on_the_heading_or_the_file(tmp_path):
    torch.manual_seed(0)
    encoder, pixels = Encoder(64, 4).eval(), torch.rand(1, 3, 64, 128)
    features = encoder.features(pixels)
    torch.testing.assert_close(encoder.features(pixels.roll(20, 3)), features)
    assert (encoder.features(pixels.flip(2)) - features).abs().max() > 1e-4
    whole = {f"net.encoder.{name}": value for name, value in encoder.state_dict().items()}
    torch.save({"epoch": 3, "state_dict": whole | {"net.decoder.x": torch.ones(1)}}, tmp_path / "faed.ckpt")
    torch.testing.assert_close(Encoder.read(tmp_path / "faed.ckpt").features(pixels), features)
    for broken in {"x": torch.ones(1)}, dict(list(whole.items())[:-1]):
        save_file(broken, tmp_path / "other.safetensors")
        with pytest.raises(InputError):
            Encoder.read(tmp_path / "other.safetensors")
