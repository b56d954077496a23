import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

from panoroam import InputError
from panoroam.core.base.settings import DepthSettings
from panoroam.core.depth.depth import Depth
from panoroam.core.depth.files import read_depth
from panoroam.core.depth.prepare import prepare
from panoroam.core.panorama.files import read_panorama
from panoroam.core.panorama.panorama import Panorama

import truth

RAYS = truth.rays(256)
IMAGE, DISTANCE = truth.cast(np.zeros(3), RAYS)
PANORAMA = Panorama(IMAGE)


def saved(folder, name, values, **settings):
    if name.lower().endswith(".npy"):
        with (folder / name).open("wb") as file:
            np.save(file, values)
    else:
        Image.fromarray(values).save(folder / name, quality=92)
    return read_depth(folder / name, DepthSettings(**settings))


def normalised(values, white):
    return np.round(white * (values - values.min()) / np.ptp(values)).astype(np.uint8 if white == 255 else np.uint16)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("d.npy", DISTANCE),
        ("D.NPY", DISTANCE.astype(">f8")),
        ("d.npy", np.asfortranarray(DISTANCE)[None, ..., None]),
        ("d.png", np.round(DISTANCE * 1000).astype(np.uint16)),
        ("d.tiff", DISTANCE),
    ],
)
def test_metric_files_come_back_exactly(tmp_path, name, values):
    depth = saved(tmp_path, name, values)
    assert not depth.predicted
    np.testing.assert_allclose(prepare(depth, PANORAMA), DISTANCE, atol=1e-3)


@pytest.mark.parametrize("values", [1 / DISTANCE, -1 / DISTANCE, DISTANCE], ids=["white near", "black near", "linear"])
@pytest.mark.parametrize(("name", "white"), [("d.png", 255), ("d.jpg", 255), ("d.png", 65535)])
def test_grey_maps_get_a_flat_floor_and_straight_walls(tmp_path, name, white, values):
    depth = saved(tmp_path, name, normalised(values, white))
    points = RAYS * prepare(depth, PANORAMA)[..., None]
    assert not depth.notes
    assert np.abs(points[200:, :, 1] + 1.4).max() < 0.02
    assert np.percentile(np.abs(points[(IMAGE == truth.RIGHT).all(-1)][:, 2] - 3), 90) < 0.1


@pytest.mark.parametrize("power", [1, -1])
def test_the_floor_tells_near_from_far_where_the_walls_are_nearer(tmp_path, power):
    narrow = (np.array([3, 1.4, 1.0]) / np.abs(RAYS)).min(-1)
    depth = saved(tmp_path, "d.png", normalised(narrow**power, 255))
    assert np.percentile(np.abs(depth.distance / narrow - 1), 90) < 0.04


def test_camera_height_scales_an_inverse_map(tmp_path):
    depth = saved(tmp_path, "d.png", normalised(1 / DISTANCE, 255), camera_height=2.8)
    assert np.median(depth.distance / DISTANCE) == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_far_end_is_sky_outdoors(tmp_path, sign):
    depth = saved(tmp_path, "d.png", normalised(sign * np.maximum(-RAYS[..., 1], 0), 255))
    assert not depth.distance[:128].any()
    np.testing.assert_allclose((RAYS[..., 1] * depth.distance)[140:], -1.4, rtol=0.03)


def test_says_when_there_is_no_floor(tmp_path, caplog):
    lumps = gaussian_filter(np.random.default_rng(0).normal(size=DISTANCE.shape), 10, mode="wrap")
    depth = saved(tmp_path, "d.png", normalised(np.exp(0.35 * lumps / lumps.std()) * (1.2 - RAYS[..., 1]), 255))
    assert "No flat floor" in depth.notes[0]
    assert "No flat floor" in caplog.text


@pytest.mark.parametrize("sigma", [1, 2])
def test_soft_edges_leave_nothing_floating(tmp_path, sigma):
    blurred = gaussian_filter(DISTANCE, sigma, mode=("nearest", "wrap"))
    depth = saved(tmp_path, "d.npy", blurred)
    before, after = ((truth.gap(RAYS * d[..., None]) > 0.2).sum() for d in (blurred, prepare(depth, PANORAMA)))
    assert depth.predicted
    assert before > 200
    assert after < before / 20


@pytest.mark.parametrize("height", [100, 128, 700])
def test_sharp_depth_of_another_size_stays_sharp(height):
    distance = prepare(Depth(truth.cast(np.zeros(3), truth.rays(height))[1]), PANORAMA)
    assert truth.gap(RAYS * distance[..., None]).max() < 0.08


@pytest.mark.parametrize("missing", [0, np.nan, np.inf, -1, 1e-20, 1000, 1e10])
def test_missing_values_are_sky_above_and_a_blind_spot_underfoot(tmp_path, missing):
    values = DISTANCE.copy()
    values[:40] = values[230:] = missing
    distance = prepare(saved(tmp_path, "d.npy", values), PANORAMA)
    assert not distance[:40].any()
    np.testing.assert_allclose(distance[40:], DISTANCE[40:], rtol=1e-3)


@pytest.mark.parametrize("resample", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC, Image.Resampling.LANCZOS])
@pytest.mark.parametrize("height", [128, 200, 600])
def test_resizing_beside_sky_puts_nothing_in_mid_air(tmp_path, resample, height):
    values = DISTANCE.copy()
    values[101:131, 383:421] = 0
    depth = saved(tmp_path, "d.npy", np.array(Image.fromarray(values).resize((2 * height, height), resample)))
    distance = prepare(depth, PANORAMA)[90:140, 370:435]
    assert (distance == 0).sum() == pytest.approx(30 * 38, rel=0.35)
    assert distance[distance > 0].min() > 2.5


def test_a_narrow_corridor_is_not_taken_for_inverse_depth(tmp_path):
    corridor = (np.array([9, 1.5, 0.5]) / np.abs(RAYS)).min(-1)
    np.testing.assert_allclose(saved(tmp_path, "d.npy", corridor).distance, corridor, rtol=1e-6)


def test_a_thin_pole_against_sky_and_wall_is_kept(tmp_path):
    values = DISTANCE.copy()
    values[:110], values[60:150, 400] = 0, 1
    np.testing.assert_array_equal(saved(tmp_path, "d.npy", values).distance, values)


def test_the_largest_16_bit_value_is_sky(tmp_path):
    values = np.round(DISTANCE * 1000).astype(np.uint16)
    values[:128] = 65535
    assert not saved(tmp_path, "d.png", values).distance[:128].any()


def test_a_high_camera_keeps_the_dome_before_the_sky():
    assert read_depth("ground", DepthSettings(camera_height=100)).distance.max() <= 400


def test_ground_is_a_floor_under_a_dome():
    distance = read_depth("ground", DepthSettings(camera_height=2)).distance
    from_feet = truth.rays(len(distance)) * distance[..., None] + (0, 2, 0)
    on_floor, on_dome = np.abs(from_feet[..., 1]) < 1e-3, np.abs(np.linalg.norm(from_feet, axis=-1) - 20) < 1e-3
    assert (on_floor | on_dome).all()
    assert on_floor[-400:].all()
    assert on_dome[:512].all()


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("d.npy", DISTANCE * 1000, "typical distance"),
        ("d.npy", DISTANCE[:, :300], "not 2:1"),
        ("d.npy", DISTANCE[0], "shape"),
        ("d.npy", 1 / DISTANCE, "inverse depth"),
        ("d.png", normalised(1 / DISTANCE, 4095), "inverse depth"),
        ("d.npy", np.array([{}], object), "cannot be read"),
        ("d.png", cv2.applyColorMap(normalised(1 / DISTANCE, 255), cv2.COLORMAP_INFERNO), "in colour"),
    ],
)
def test_what_is_not_depth_is_named(tmp_path, name, values, cause):
    with pytest.raises(InputError, match=cause):
        saved(tmp_path, name, values)


@pytest.mark.parametrize(
    ("picture", "file", "floor"),
    [
        ("bedroom.jpg", "bedroom_depth.jpg", 1.4),
        ("street.jpg", "street_depth.jpg", 1.4),
        ("hotel.png", "hotel_depth.png", 1.3),
    ],
)
def test_real_predictions_get_a_flat_floor(shared, picture, file, floor):
    folder = shared / "data/rgbd"
    distance = prepare(read_depth(folder / file, DepthSettings()), read_panorama(folder / picture))
    below = -(truth.rays(len(distance))[..., 1] * distance)[-len(distance) // 6 :]
    assert np.median(below) == pytest.approx(floor, abs=0.05)
    assert np.ptp(np.percentile(below, [1, 99])) < 0.02
