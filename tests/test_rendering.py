import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.splat.compositors import plain, probe
from panoroam.core.splat.projection import project, visible
from panoroam.core.splat.render import Renderer
from panoroam.core.splat.splats import Splats
from panoroam.core.splat.tiles import bin_splats

CPU = torch.device("cpu")
CAMERA = Camera(np.array([0.1, 0.2, -0.1]), look(0.2, -0.1), 28)


def cloud(count, seed, size=0.15):
    rng = np.random.default_rng(seed)
    quats = Rotation.from_quat(rng.normal(size=(count, 4))).as_quat()
    fields = rng.uniform((-0.5, -2, -2), (3, 2, 2), (count, 3)), size * rng.lognormal(0, 0.7, (count, 3)), quats
    return Splats(*(torch.tensor(f).float() for f in (*fields, rng.random(count), rng.random((count, 3)))))


def ellipses_of(splats, camera):
    return project(splats.table()[visible(splats.means, camera)].T, camera)


def by_the_book(splats, camera):
    """Zwicker's projection and front-to-back blending, one splat at a time."""
    size, focal = camera.size, camera.size / 2
    image, clear = np.zeros((size, size, 3)), np.ones((size, size))
    local = (splats.means.numpy() - camera.position) @ camera.axes.T
    for n in np.argsort(local[:, 2]):
        x, y, z = local[n]
        if z > 0.05 and max(abs(x), abs(y)) < 1.3 * z:
            axes = Rotation.from_quat(splats.quats[n, [1, 2, 3, 0]].numpy()).as_matrix() * splats.scales[n].numpy()
            flat = focal / z * np.array([[1, 0, -x / z], [0, 1, -y / z]]) @ camera.axes @ axes
            offsets = np.indices((size, size))[::-1].transpose(1, 2, 0) + 0.5 - focal * (local[n, :2] / z + 1)
            power = np.einsum("hwi,ij,hwj->hw", offsets, np.linalg.inv(flat @ flat.T + 0.3 * np.eye(2)), offsets)
            alpha = min(float(splats.opacities[n]), 0.99) * np.exp(-power / 2)
            alpha[alpha < 1 / 255] = 0
            image += (clear * alpha)[..., None] * splats.colours[n].numpy()
            clear *= 1 - alpha
    return np.dstack([image, 1 - clear])


@pytest.mark.parametrize("seed", range(4))
def test_rendering_matches_the_textbook(seed):
    splats = cloud(150, seed)
    error = np.abs(Renderer(splats, CPU).view(CAMERA).numpy() - by_the_book(splats, CAMERA))
    assert error.max() < 1 / 255  # a pixel right on the cut-off may fall either way
    assert np.percentile(error, 99) < 5e-5


def test_the_reference_gradient_matches_finite_differences():
    ellipses = ellipses_of(cloud(12, 0, 0.4), CAMERA).double().requires_grad_()
    tiles = bin_splats(ellipses, CAMERA.size)
    assert torch.autograd.gradcheck(lambda e: plain.composite(e, tiles).square().sum(), ellipses, eps=1e-8, atol=1e-3)


def assert_agrees(name, ellipses, size, tolerance):
    (image, gradient), (expected, expected_gradient) = (
        probe.image_and_gradient(n, ellipses, size) for n in (name, "torch")
    )
    # A pixel right on the 1/255 cut-off may fall either way.
    assert (image - expected).abs().max() < 5e-3 + tolerance
    assert (image - expected).abs().mean() < tolerance / 10
    assert ((gradient - expected_gradient).norm(dim=0) < 10 * tolerance * expected_gradient.norm(dim=0)).all()


@pytest.mark.parametrize("name", ["numba", "triton"])
@pytest.mark.parametrize(("count", "size"), [(5, 0.02), (200, 0.1), (400, 0.6)], ids=["sparse", "usual", "saturated"])
def test_compositors_agree_on_a_cpu(name, count, size):
    if name == "triton":
        pytest.importorskip("triton")
        if torch.cuda.is_available():
            pytest.skip("the kernel is compiled here, and tested on the GPU")
    assert_agrees(name, ellipses_of(cloud(count, 1, size), CAMERA), CAMERA.size, 5e-4)


def test_chunks_do_not_change_the_reference(monkeypatch):
    monkeypatch.setattr(plain, "CHUNK", 50)
    assert_agrees("numba", ellipses_of(cloud(200, 2), CAMERA), CAMERA.size, 5e-4)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["triton", "gsplat"])
def test_compositors_agree_on_a_gpu(name):
    pytest.importorskip(name)
    camera = Camera(CAMERA.position, CAMERA.axes, 256)
    assert probe.fault(name, torch.device("cuda")) is None
    assert_agrees(name, ellipses_of(cloud(20_000, 1, 0.02), camera).cuda(), camera.size, 5e-3)


def test_a_compositor_that_fails_is_passed_over(monkeypatch):
    assert probe.best(CPU) == "numba"
    monkeypatch.setitem(probe.COMPOSITORS, "numba", ("absent", "cpu"))
    monkeypatch.setattr(probe, "fault", probe.fault.__wrapped__)
    assert probe.best(CPU) == "torch"
    assert "ModuleNotFoundError" in probe.fault("numba", CPU)


def test_looking_away_from_everything_is_black():
    assert not Renderer(cloud(50, 0), CPU).view(Camera(np.array([9, 0, 0]), look(0), 16)).any()
