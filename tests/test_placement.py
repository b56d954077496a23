"""GPano tags, levelling and masks: a picture and its depth must land where the room is."""

import json
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pictures import DISTANCE, HEIGHT, IMAGE, RAYS, area, load, save, shot, wrong, xmp
from PIL import Image
from plyfile import PlyData

import panoroam
from panoroam import InputError
from panoroam.core.base.settings import DepthSettings, PhotoSettings
from panoroam.core.depth.files import read_depth
from panoroam.core.depth.prepare import prepare
from panoroam.core.jobs.sharpen import _depth_of
from panoroam.core.jobs.video_options import VideoOptions
from panoroam.core.panorama.gpano import Area, GPano, parse_gpano
from panoroam.core.panorama.load import read_mask
from panoroam.core.panorama.photo import Photo
from panoroam.core.sphere.images import dilate
from panoroam.core.surface.surface import Surface

import truth

seeded = settings(derandomize=True, deadline=None, max_examples=15, database=None)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("placed")


def depth_for(source, folder, values):
    np.save(folder / "d.npy", values)
    return read_depth(folder / "d.npy", DepthSettings(), source)


@settings(seeded, max_examples=60)
@given(
    st.tuples(*[st.integers(1, 99_999)] * 4),
    st.tuples(st.floats(-90, 90), st.floats(-180, 180)),
    st.sampled_from(["GPano", "ns1"]),
    st.booleans(),
    st.sampled_from([bytes, lambda text: text + b"\0\xff  ", lambda text: text.decode().encode("utf-16")]),
)
def test_tags_are_read_in_either_form(box, angles, prefix, elements, damage):
    fields = area(*box, full=5000) | {"PosePitchDegrees": angles[0], "PoseRollDegrees": angles[1]}
    expected = GPano("equirectangular", Area(5000, 2500, *box[2:], *box[:2]), *angles)
    assert parse_gpano(damage(xmp(prefix, elements, **fields))) == expected


@settings(seeded, max_examples=150)
@given(st.integers(0, 500), st.integers(0, 8), st.binary(max_size=8) | st.sampled_from([b"nan", b"e99", b"<!--", b"-"]))
def test_damaged_tags_give_finite_numbers_or_a_message(start, count, noise):
    text = xmp(**area(1, 2, 30, 40), PosePitchDegrees=5)
    with suppress(InputError):
        if tags := parse_gpano(text[:start] + noise + text[start + count :]):
            assert np.isfinite([tags.pitch, tags.roll, *(vars(tags.area).values() if tags.area else ())]).all()


def test_entities_and_comments_are_not_read():
    with pytest.raises(InputError, match="&a;"):
        parse_gpano(b'<!DOCTYPE x [<!ENTITY a "1">]>' + xmp(PosePitchDegrees="&a;"))
    assert parse_gpano(b"<!--" + xmp(PosePitchDegrees=5) + b"-->") is None
    assert parse_gpano(xmp(PosePitchDegrees="-3,5")).pitch == -3.5


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".tif"])
def test_each_format_carries_its_tags(folder, suffix):
    tags = xmp(PosePitchDegrees=20)
    Image.fromarray(shot(pitch=20)[0]).save(folder / f"p{suffix}", xmp=tags, tiffinfo={700: tags}, quality=95)
    assert wrong(load(folder / f"p{suffix}").panorama.image) < 0.02


@seeded
@given(st.floats(-180, 180), st.floats(-90, 90), st.floats(-180, 180))
def test_any_pose_is_levelled_with_its_depth(folder, heading, pitch, roll):
    image, distance = shot(heading, pitch, roll)
    file = save(folder / "p.png", image, PoseHeadingDegrees=77, PosePitchDegrees=pitch, PoseRollDegrees=roll)
    source = load(file, heading=-heading)
    assert wrong(source.panorama.image) < 0.015
    depth = depth_for(source, folder, distance)
    gaps = truth.gap(RAYS * depth.distance[..., None])
    assert not depth.predicted
    assert np.median(gaps) < 1e-3
    assert gaps.max() < 0.1  # nothing hangs between the pillar and the wall
    np.testing.assert_array_equal(load(file, level="none").panorama.image, image)


@seeded
@given(st.integers(0, 255), st.integers(0, 50), st.integers(90, 256), st.integers(60, 77), st.sampled_from([1, 31]))
def test_a_sweep_is_placed_with_its_depth_however_stale_its_sizes(folder, left, top, width, height, scale):
    window = np.ix_(np.arange(top + 1, top + 1 + height), np.arange(left, left + width) % 256)
    shown = np.zeros(DISTANCE.shape, bool)
    shown[window] = True
    source = load(save(folder / "p.png", IMAGE[window], **area(left, top + 1, width, height, scale=scale)))
    np.testing.assert_array_equal(source.panorama.missing, ~shown)
    np.testing.assert_array_equal(source.panorama.image[window], IMAGE[window])
    assert source.panorama.image.min() >= IMAGE[window].min() - 1
    kept = ~dilate(~shown, 1)
    for values in DISTANCE[window], DISTANCE:
        if values.shape == DISTANCE.shape and abs(width - 2 * height) <= 4:
            continue  # a whole map cannot be told from one of this sweep
        np.testing.assert_allclose(depth_for(source, folder, values).distance[kept], DISTANCE[kept], rtol=1e-5)


def test_a_tilted_sweep_gets_its_floor_and_ceiling(folder):
    image, distance = (values[20:105] for values in shot(pitch=6, roll=-4))
    source = load(save(folder / "p.png", image, **area(0, 20, 256, 85), PosePitchDegrees=6, PoseRollDegrees=-4))
    assert wrong(source.panorama.image) < 0.025
    assert np.percentile(np.abs(depth_for(source, folder, distance).distance / DISTANCE - 1), 99) < 0.02


def test_the_ragged_black_edge_of_a_sweep_is_filled(folder):
    strip = IMAGE[20:108].copy()
    strip[:6, 50:90] = strip[40:46, 50:90] = 0
    panorama = load(save(folder / "p.png", strip, **area(0, 20, 256, 88))).panorama
    assert panorama.image[20:26, 50:90].min() > 200
    assert not panorama.missing[40:100].any()


def test_a_sweep_without_tags_can_be_put_on_the_horizon(folder):
    panorama = load(save(folder / "p.png", IMAGE[32:96]), projection="sweep").panorama
    np.testing.assert_array_equal(panorama.image[32:96], IMAGE[32:96])
    assert panorama.missing.mean() == 0.5


@pytest.mark.parametrize("tags", [area(0, 0, 256, 128, scale=9), area(0, 30, 256, 60), area(0, 0, 256, 128, full=900)])
def test_stale_tags_do_not_move_a_whole_panorama(folder, tags):
    np.testing.assert_array_equal(load(save(folder / "p.png", IMAGE, **tags)).panorama.image, IMAGE)


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        (area(0, 20, 256, 40), "tags do not fit"),
        (area(0, 100, 256, 88), "tags do not fit"),
        (area(0, 20, 256, 88) | {"ProjectionType": "cylindrical"}, "cylindrical"),
        ({"PoseRollDegrees": "NaN"}, r"p\.png, GPano:PoseRollDegrees"),
        (area(0, 900, 256, 88, full=4000), "leaves only 0.4%"),
    ],
)
def test_tags_that_cannot_be_followed_are_named(folder, tags, cause):
    with pytest.raises(InputError, match=cause):
        load(save(folder / "p.png", IMAGE[20:108], **tags))


@pytest.mark.parametrize(("pitch", "roll", "tagged"), [(4, -3, 0), (-18, 14, 0), (50, 5, 46)])
def test_upright_edges_level_a_picture(folder, pitch, roll, tagged):
    fine = shot(0, pitch, roll, truth.rays(512))[0]
    source = load(
        save(folder / "p.png", np.array(Image.fromarray(fine).reduce(2)), PosePitchDegrees=tagged), level="verticals"
    )
    (up_ahead, _, up_right), pitch, roll = source.placement.turn[1], *np.radians([pitch, roll])
    np.testing.assert_allclose([up_ahead, up_right], [np.sin(pitch), -np.cos(pitch) * np.sin(roll)], atol=0.008)


def test_a_picture_without_upright_edges_is_left_and_says_so(folder, caplog):
    assert load(save(folder / "p.png", 0 * IMAGE + 99), level="verticals").placement.turn is None
    assert "too few upright edges" in caplog.text


def test_the_tripod_is_patched_with_floor(folder):
    image, distance, tripod = IMAGE.copy(), DISTANCE.copy(), RAYS[..., 1] < -np.cos(np.radians(18))
    image[tripod], distance[tripod] = (255, 0, 255), 0.3
    source = load(save(folder / "p.png", image), tripod=20)
    np.testing.assert_array_equal(source.panorama.missing, RAYS[..., 1] < -np.cos(np.radians(20)))
    assert np.abs(source.panorama.image[tripod].astype(int) - truth.FLOOR).max() < 70
    assert np.corrcoef(source.panorama.image[tripod][:, 0], IMAGE[tripod][:, 0])[0, 1] > 0.5  # the stripes go on
    np.testing.assert_allclose(depth_for(source, folder, distance).distance, DISTANCE, rtol=2e-3)


def test_a_masked_object_leaves_the_picture_and_the_depth_of_a_tilted_camera(folder):
    (image, distance), (empty, behind) = shot(pitch=8), truth.cast(np.zeros(3), RAYS, pillar=False)
    mask = (image == truth.GREEN).all(-1).repeat(2, 0).repeat(2, 1)
    source = load(save(folder / "p.png", image, PosePitchDegrees=8), remove=mask)
    pillar = (IMAGE == truth.GREEN).all(-1)
    assert source.panorama.missing[pillar].all()
    assert source.panorama.missing.sum() < 1.6 * pillar.sum()
    assert wrong(source.panorama.image[pillar], empty[pillar]) < 0.2  # the foot of the wall is blurred
    np.testing.assert_allclose(depth_for(source, folder, distance).distance[pillar], behind[pillar], rtol=0.02)


@pytest.mark.parametrize("seen", [0, 9])
@pytest.mark.parametrize("columns", [np.s_[180:205], np.s_[148:166], np.r_[:12, 244:256]])  # a wall, a corner, the seam
def test_a_window_or_mirror_is_put_on_its_wall(folder, columns, seen):
    mask = np.zeros(DISTANCE.shape, bool)
    mask[58:70, columns] = True
    source = load(save(folder / "p.png", IMAGE), flatten=mask)
    distance = prepare(depth_for(source, folder, np.where(mask, seen, DISTANCE)), source.panorama)
    np.testing.assert_allclose(distance, DISTANCE, rtol=0.015)
    assert source.panorama.missing is None


def test_the_hotels_mirror_is_put_on_its_wall(shared):
    mask = np.zeros((512, 1024), bool)
    mask[178:298, 672:748] = True
    source = load(shared / "data/rgbd/hotel.png", flatten=mask)
    depth = read_depth(shared / "data/rgbd/hotel_depth.png", DepthSettings(), source)
    assert depth.distance[mask].max() > 4
    np.testing.assert_allclose(prepare(depth, source.panorama)[mask], 1.5, atol=0.35)


def test_masks_are_read_as_editors_save_them(folder):
    mask = (IMAGE == truth.GREEN).all(-1)
    white = mask * np.uint8(255)
    for pixels in mask, white, np.uint8(mask), np.dstack([IMAGE, white]), np.dstack([IMAGE, ~white]):
        np.testing.assert_array_equal(read_mask(save(folder / "m.png", pixels)), mask)
    with pytest.raises(InputError, match="Paint the region white"):
        read_mask(save(folder / "m.png", ~white))
    with pytest.raises(InputError, match="not the shape of the picture"):
        load(save(folder / "p.png", IMAGE), remove=mask[:, :100])


def test_all_round_a_photo_is_unseen():
    panorama = Photo(IMAGE[:60, :80], PhotoSettings(fov=90)).extended(IMAGE)
    surface = Surface.build(panorama, read_depth("ground", DepthSettings()))
    points = np.array([[1, 0, 0.9], [1, 0.7, 0], [1, 0, 1.1], [1, 0.8, 0], [-1, 0, 0], [0, -1, 0]])
    assert surface.unseen(points).tolist() == [False, False, True, True, True, True]


@pytest.mark.parametrize("levelled", [False, True])
def test_sharpening_takes_the_files_depth_or_the_videos(folder, levelled):
    image, distance = shot(pitch=3)
    np.save(folder / "d.npy", DISTANCE if levelled else distance)
    depth = _depth_of(load(save(folder / "p.png", image, PosePitchDegrees=3)), folder / "d.npy", DepthSettings())
    assert np.median(np.abs(depth.distance - DISTANCE)) < 1e-3


def test_a_video_starts_from_the_placed_picture(folder):
    file = save(folder / "p.png", shot(-40, 10)[0], PosePitchDegrees=10)
    assert wrong(VideoOptions(heading=40).start(file).image) < 0.015
    with pytest.raises(InputError, match="for a panorama's file"):
        VideoOptions(heading=40).start(folder / "walk.mp4")


def test_a_tilted_sweep_gives_the_room_and_none_of_its_private_tags(tmp_path):
    image, distance = (values[15:110] for values in shot(30, 8, -5))
    private = Image.Exif()
    private[0x013B], private.get_ifd(0x8825)[2] = "Private Artist", (48.0, 51.0, 29.0)
    tags = xmp(**area(0, 15, 256, 95), PosePitchDegrees=8, PoseRollDegrees=-5, CaptureSoftware="Private App")
    Image.fromarray(image).save(tmp_path / "p.jpg", quality=98, exif=private, xmp=tags, comment="Private note")
    np.save(tmp_path / "d.npy", distance)
    options = {"heading": -30, "steps": 0, "stops": 1, "planner": "ring"}
    report = panoroam.scene(tmp_path / "p.jpg", depth=tmp_path / "d.npy", out=tmp_path / "out", **options)
    truth.assert_file_shows_the_room(tmp_path / "out/scene.ply")
    rows = PlyData.read(tmp_path / "out/scene.ply")["vertex"].data
    rows = rows[np.abs(rows["y"] - 1.4) < 0.05]  # the floor
    lean = np.degrees(np.arctan2(np.hypot(rows["x"], rows["z"]), rows["y"]))  # from the nadir
    assert rows["nx"][lean < 14].min() == 1
    assert rows["nx"][(lean > 37) & (lean < 44)].max() == 0
    caps = 1 - (np.cos(np.pi * 15 / HEIGHT) + np.cos(np.pi * 18 / HEIGHT)) / 2
    assert float(re.search(r"([\d.]+)% of the panorama was filled", json.dumps(report))[1]) == pytest.approx(
        100 * caps, abs=0.6
    )
    assert not [
        file for file in (tmp_path / "out").rglob("*.*") if re.search(b"Private [An]|Exif\0", file.read_bytes())
    ]
