"""Picture files: their formats, their limits, and what they hold."""

import io
import struct
import tracemalloc
import zlib

import cv2
import numpy as np
import OpenEXR
import pytest
from pictures import DISTANCE, IMAGE, load, save, wrong
from PIL import Image, ImageCms
from PIL.PngImagePlugin import PngInfo

from panoroam import InputError
from panoroam.core.base.settings import DepthSettings
from panoroam.core.depth.files import read_depth
from panoroam.core.panorama.files import read_panorama, write_panorama
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.cameras import Camera, look
from panoroam.core.sphere.images import Sampler

import truth

PICTURE = Image.fromarray(IMAGE)
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SWAPPED = PROFILE.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")  # red and blue
# Orange, green and blue of the ColorChecker, and color.js's conversions of them.
PATCHES, IN_P3 = [(223, 124, 44), (67, 148, 73), (39, 62, 147)], [(210, 129, 63), (89, 146, 81), (44, 61, 142)]


def save_exr(path, **channels):
    OpenEXR.File({}, {name: np.ascontiguousarray(values) for name, values in channels.items()}).write(str(path))


def save_by_opencv(path, values):
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 5] if "tif" in path.suffix else []  # its default for floats loses bits
    path.write_bytes(cv2.imencode(path.suffix, values[..., ::-1], options)[1].tobytes())


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("my зал 客厅.JPG", lambda path: PICTURE.save(path, quality=98, subsampling=0)),
        ("p.WebP", lambda path: PICTURE.save(path, lossless=True)),
        ("p.TIF", lambda path: PICTURE.save(path, compression="tiff_lzw")),
        ("really a png.jpg", lambda path: PICTURE.save(path, "PNG")),
        ("p.png", lambda path: PICTURE.convert("RGBA").save(path)),
        ("p.png", lambda path: Image.fromarray(np.dstack([IMAGE, 0 * IMAGE[..., 0]])).save(path)),
        ("p.png", lambda path: PICTURE.quantize().save(path)),
        ("p.png", lambda path: save_by_opencv(path, IMAGE * np.uint16(257))),
        ("p.tiff", lambda path: save_by_opencv(path, IMAGE * np.uint16(257))),
        ("p.jpg", lambda path: PICTURE.convert("CMYK").save(path, quality=98)),
        ("p.png", lambda path: PICTURE.rotate(90, expand=True).save(path, exif=exif(6))),
        ("p.tif", lambda path: PICTURE.rotate(180).save(path, exif=exif(3))),
        ("p.png", lambda path: PICTURE.save(path, exif=exif(0))),
        ("p.png", lambda path: PICTURE.save(path, exif=b"Exif\0\0nonsense")),
        ("p.webp", lambda path: PICTURE.save(path, lossless=True, exif=b"Exif\0\0II*\0\xff\xff\xff\x7f")),
        ("p.png", lambda path: PICTURE.save(path, icc_profile=b"not a profile")),
    ],
)
def test_every_format_gives_the_same_picture(tmp_path, name, write):
    write(tmp_path / name)
    panorama = load(tmp_path / name).panorama
    assert np.abs(panorama.image.astype(int) - IMAGE).mean() < 0.8
    assert panorama.missing is None


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_grey_stays_grey(tmp_path, scale):
    image = load(save(tmp_path / "p.png", IMAGE[..., 1] * scale)).panorama.image
    np.testing.assert_array_equal(image, IMAGE[..., [1, 1, 1]])


def test_a_colour_profile_is_applied(tmp_path):
    Image.fromarray(IMAGE[..., ::-1]).save(tmp_path / "p.png", icc_profile=SWAPPED)
    np.testing.assert_allclose(load(tmp_path / "p.png").panorama.image, IMAGE, atol=1)


def png_with(path, colours, name, data, profile=None):
    pixels, chunks = np.resize(np.uint8(colours), (33, 66, 3)), PngInfo()
    chunks.add(name.lower(), bytes(data))  # Pillow 11 writes no cICP, but any private chunk
    Image.fromarray(pixels).save(path, pnginfo=chunks, icc_profile=profile)
    own, wanted = (n + bytes(data) + struct.pack(">I", zlib.crc32(n + bytes(data))) for n in (name.lower(), name))
    path.write_bytes(path.read_bytes().replace(own, wanted))
    return path


@pytest.mark.parametrize(
    ("stored", "name", "data", "profile"),
    [
        (IN_P3, b"cICP", [12, 13, 0, 1], None),
        (IN_P3, b"cICP", [12, 13, 0, 1], SWAPPED),
        (PATCHES, b"cICP", [1, 1, 0, 1], None),  # a frame that ffmpeg took from a video
        (np.rint(16 + np.array(PATCHES) * 219 / 255), b"cICP", [1, 1, 0, 0], None),
        (np.fliplr(PATCHES), b"cICP", [2, 2, 0, 1], SWAPPED),
        (np.fliplr(PATCHES), b"cICP", [22, 17, 0, 1], SWAPPED),
        (IN_P3, b"cHRM", struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000), None),
        (PATCHES, b"cHRM", bytes(32), None),
    ],
    ids=range(8),
)
def test_a_png_is_brought_from_the_colours_that_it_declares(tmp_path, stored, name, data, profile):
    image = load(png_with(tmp_path / "p.png", stored, name, data, profile)).panorama.image
    np.testing.assert_allclose(image[0, :3], PATCHES, atol=1)


@pytest.mark.parametrize(("curve", "cause"), [(16, "HDR.*PQ"), (18, "HDR.*HLG"), (8, "cICP primaries 9, curve 8")])
def test_a_png_whose_colours_cannot_be_converted_is_named(tmp_path, curve, cause):
    with pytest.raises(InputError, match=cause):
        load(png_with(tmp_path / "p.png", PATCHES, b"cICP", [9, curve, 0, 1]))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
def test_a_saved_panorama_keeps_what_was_invented_and_shows_all_of_it(tmp_path, suffix):
    invented = np.zeros((512, 1024), bool)
    invented[:256, 256:512] = True
    write_panorama(IMAGE, file := tmp_path / f"p{suffix}", invented=invented)
    source, shown = load(file), Image.open(file)
    assert (shown.mode, source.removed) == ("RGB", None)
    write_panorama(IMAGE, plain := tmp_path / f"plain{suffix}")
    np.testing.assert_array_equal(shown, Image.open(plain))
    np.testing.assert_array_equal(source.panorama.image, shown)
    np.testing.assert_array_equal(source.panorama.missing, invented[::4, ::4])
    np.testing.assert_array_equal(load(file, heading=90).panorama.missing, np.roll(invented[::4, ::4], -64, 1))


def test_a_damaged_record_of_what_was_invented_is_named(tmp_path):
    write_panorama(IMAGE, file := tmp_path / "p.jpg", invented=DISTANCE > 3)
    file.write_bytes(file.read_bytes().replace(b'Invented="iVBOR', b'Invented="AAAAA'))
    with pytest.raises(InputError, match="invented is damaged"):
        load(file)


@pytest.mark.parametrize("size", [(255, 128), (258, 128), (256, 127), (256, 130)])
def test_a_pixel_or_two_off_is_two_to_one(tmp_path, size):
    PICTURE.resize(size).save(tmp_path / "p.png")
    image = load(tmp_path / "p.png").panorama.image
    assert image.shape == (size[1], 2 * size[1], 3)
    assert wrong(cv2.resize(image, (256, 128))) < 0.02


def test_what_is_transparent_is_filled_and_marked(tmp_path):
    pixels = np.dstack([IMAGE, np.full(IMAGE.shape[:2], 255, np.uint8)])
    pixels[:12] = 0
    panorama = load(save(tmp_path / "p.png", pixels)).panorama
    assert wrong(panorama.image) == 0
    assert panorama.missing[:12].all()
    assert not panorama.missing[14:].any()


@pytest.mark.parametrize("unit", [0.01, 50])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("вид.HDR", lambda path, light: save_by_opencv(path, np.nan_to_num(light, nan=0.1, posinf=1e9).clip(0))),
        ("вид.EXR", lambda path, light: save_exr(path, RGB=light)),
        ("half.exr", lambda path, light: save_exr(path, RGB=light.clip(max=6e4).astype(np.float16))),
        ("layers.exr", lambda path, light: save_exr(path, **{"A.Albedo": np.ones_like(light), "A.Combined": light})),
        ("p.tif", save_by_opencv),
    ],
)
def test_linear_light_is_exposed_for_the_scene_and_not_for_the_sun(tmp_path, name, write, unit):
    light = np.full(IMAGE.shape, unit, np.float32)
    light[60:64, :8], light[60:64, 8:16], light[60:64, 16:24] = unit / 4, unit * 4, (unit, 0, 0)
    light[20:24, 100:104], light[21, 101], light[90, 90], light[90, 120] = unit * 1e5, np.inf, -unit, np.nan
    write(tmp_path / name, light)
    image = load(tmp_path / name).panorama.image
    # In sRGB 0.18 is 118, and 0.045 is 60.
    np.testing.assert_allclose(image[[40, 61, 90, 21, 22], [40, 2, 90, 101, 102], 0], [118, 60, 0, 255, 255], atol=1)
    np.testing.assert_allclose(image[61, 20], [118, 0, 0], atol=1)
    assert 180 < image[61, 12, 0] < 230
    assert "HDR" in name or abs(int(image[90, 120, 0]) - 118) < 2
    assert abs(int(load(tmp_path / name, exposure=-2).panorama.image[40, 40, 0]) - 60) < 2


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("d.exr", lambda path: save_exr(path, Z=DISTANCE, RGB=np.float32(IMAGE))),
        ("d.exr", lambda path: save_exr(path, **{"View.Depth.Z": DISTANCE, "View.Combined": np.float32(IMAGE)})),
        ("d.exr", lambda path: save_exr(path, Y=np.float16(DISTANCE))),
        ("d.exr", lambda path: save_exr(path, RGB=np.dstack([DISTANCE] * 3))),
        ("d.exr", lambda path: save_exr(path, RGB=DISTANCE[..., None] * np.float32([1, 0, 0]))),
        ("d.tif", lambda path: save_by_opencv(path, np.dstack([DISTANCE] * 3))),
        ("d.tif", lambda path: save_by_opencv(path, np.dstack([np.uint16(DISTANCE * 1000)] * 3))),
        ("d.png", lambda path: save_by_opencv(path, np.dstack([np.uint16(DISTANCE * 1000)] * 3))),
    ],
)
def test_depth_keeps_its_precision_in_any_channels(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_allclose(read_depth(tmp_path / name, DepthSettings()).distance, DISTANCE, atol=3e-3)


def png_header(width, height):
    chunks = (b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT" + zlib.compress(b"\0"))
    parts = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def claiming(path, width, height):
    """A small file whose header gives that size."""
    if path.suffix == ".npy":
        np.lib.format.open_memmap(path, "w+", np.uint8, (height, width))
    elif path.suffix == ".exr":
        save_exr(path, Y=DISTANCE)
        own, claimed = (struct.pack("<4i", 0, 0, w - 1, h - 1) for w, h in ((256, 128), (width, height)))
        path.write_bytes(path.read_bytes().replace(own, claimed))
    elif path.suffix == ".tif":
        Image.fromarray(DISTANCE).save(data := io.BytesIO(), "TIFF")
        text = data.getvalue()
        for tag, own, claimed in (256, 256, width), (257, 128, height):
            text = text.replace(*(struct.pack("<HHII", tag, 4, 1, size) for size in (own, claimed)))
        path.write_bytes(text)
    elif path.suffix == ".jpg":
        PICTURE.save(path)
        own, claimed = (b"\x08" + struct.pack(">HH", *size) for size in ((128, 256), (height, width)))
        path.write_bytes(path.read_bytes().replace(own, claimed, 1))
    else:
        radiance = f"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y {height} +X {width}\n".encode()
        path.write_bytes(png_header(width, height) if path.suffix == ".png" else radiance)
    return path


@pytest.mark.parametrize("size", [(20_000, 10_000), (40_000, 100)])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".hdr", ".exr", ".npy"])
def test_a_picture_past_the_limit_is_refused_from_its_header(tmp_path, suffix, size):
    file = claiming(tmp_path / f"p{suffix}", *size)
    tracemalloc.start()
    try:
        for read in [lambda: read_depth(file, DepthSettings()), lambda: load(file)][: 1 if suffix == ".npy" else 2]:
            with pytest.raises(InputError, match=r"too large.*16384 x 8192"):
                read()
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".hdr", ".exr", ".webp"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_file_that_is_cut_short_is_named(tmp_path, suffix, share):
    file, light = tmp_path / f"p{suffix}", np.float32(IMAGE)
    if suffix == ".exr":
        save_exr(file, RGB=light)
    else:
        save_by_opencv(file, light if suffix in (".tif", ".hdr") else IMAGE)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(InputError, match="cannot be read"):
        load(file)


@pytest.fixture(scope="module")
def room():
    return generate_room(3).panorama(np.zeros(3), 256)[0].image


def fisheyes(room, dark=8):
    down, right = (np.mgrid[:256, :256] + 0.5) / 128 - 1
    radius = np.hypot(down, right)
    ahead, aside = np.cos(1.7 * radius), np.sin(1.7 * radius) / radius
    discs = [Sampler(room)(np.dstack([way * ahead, -aside * down, way * aside * right])) for way in (1, -1)]
    return np.hstack([np.where(radius[..., None] < 1.02, disc, np.uint8(dark)) for disc in discs])


def flat(room, width, height):
    return Sampler(room)(Camera(np.zeros(3), look(0.5, -0.2), width, 1.0, height).rays())


def cube_cross(side=64):
    """Left, front, right and back in a row; up and down join the front."""
    v, u = (np.mgrid[:side, :side] + 0.5) / side * 2 - 1
    one, cross = np.ones_like(u), np.zeros((3, 4, side, side, 3), np.uint8)
    faces = {(1, 0): (u, -v, -one), (1, 1): (one, -v, u), (1, 2): (-u, -v, one), (1, 3): (-one, -v, -u)}
    for place, parts in (faces | {(0, 1): (v, one, u), (2, 1): (-v, -one, u)}).items():
        cross[place] = truth.cast(np.zeros(3), np.dstack(parts) / np.sqrt(1 + u * u + v * v)[..., None])[0]
    return np.vstack([np.hstack(row) for row in cross])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (fisheyes, "dual fisheye"),
        (lambda room: np.pad(fisheyes(room), ((0, 32), (0, 0), (0, 0))), "dual fisheye"),
        (lambda room: flat(room, 400, 200), "flat photo.*--photo"),
        (lambda room: flat(room, 400, 300), "flat photo.*--photo"),
        (lambda room: flat(room, 300, 300), "flat photo.*--photo"),
        (lambda room: room[64:192], "sweep with no GPano tags"),
        (lambda room: np.hstack([room, np.roll(room, 2, 1)]), "side-by-side"),
        (lambda room: np.rot90(cube_cross(), -1), "faces of a cube"),
    ],
)
def test_what_is_no_panorama_is_named_and_can_be_overruled(tmp_path, room, make, cause):
    file = save(tmp_path / "p.png", pixels := make(room))
    with pytest.raises(InputError, match=cause):
        load(file)
    assert load(file, projection="equirectangular").panorama.image.shape[1] == pixels.shape[1]


def test_an_insp_file_is_a_dual_fisheye_however_it_looks(tmp_path, room):
    Image.fromarray(fisheyes(room, dark=90)).save(tmp_path / "IMG.INSP", "JPEG")
    with pytest.raises(InputError, match="dual fisheye"):
        load(tmp_path / "IMG.INSP")


@pytest.mark.parametrize("step", [1, 2])
def test_a_stereo_pair_gives_its_upper_picture(tmp_path, caplog, step):
    pair = np.vstack([IMAGE, truth.cast(np.array([0, 0, 0.06]), truth.rays(128))[0]])[::step]
    assert wrong(load(save(tmp_path / "p.png", pair)).panorama.image) < 0.015 * (step - 1) + 1e-9
    assert "stereo pair" in caplog.text


def test_a_cube_cross_is_unfolded(tmp_path, caplog):
    image = load(save(tmp_path / "p.png", cube_cross())).panorama.image
    assert wrong(image) < 0.01
    assert np.abs(image[-20:].astype(int) - IMAGE[-20:]).mean() < 8  # the stripes run the right way
    assert "cube cross" in caplog.text


@pytest.mark.parametrize(
    "change",
    [
        lambda room: np.pad(room[45:-45], ((45, 45), (0, 0), (0, 0))),  # a scanner's black poles
        lambda room: np.uint8(255 * (room / 255) ** 6),  # night
        lambda room: cv2.resize(room[8:-8, :460], (512, 256)),  # generated, with a seam and open poles
        lambda room: cv2.resize(room, (64, 32)),
        lambda room: np.random.default_rng(0).integers(256, size=room.shape, dtype=np.uint8),
        lambda room: np.tile(room[:, :256], (1, 2, 1)),
        lambda room: np.tile(room[128], (256, 1, 1)),
        np.zeros_like,
    ],
)
def test_an_odd_panorama_raises_no_false_alarm(tmp_path, room, change):
    pixels = change(room)
    np.testing.assert_array_equal(load(save(tmp_path / "p.png", pixels)).panorama.image, pixels)


def test_frames_are_read_as_they_are(tmp_path, room):
    file = save(tmp_path / "p.png", pixels := fisheyes(room), PosePitchDegrees=9)
    np.testing.assert_array_equal(read_panorama(file).image, pixels)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("panoramas/chapel_16bit.png", (0, 1)),
        ("panoramas/chinese_garden_1k.hdr", (0, 1)),
        ("panoramas/hotel_room.exr", (0, 1)),
        ("panoramas/resized_stale_xmp.jpg", (0, 1)),
        ("panoramas/cropped_snow.jpg", (347 / 2271, 1892 / 2271)),
        ("panoramas/partial_tiny.jpg", (2538 / 7936, 5144 / 7936)),
        ("rgbd/street.jpg", (0, 1)),
    ],
)
def test_real_files_land_where_they_belong(shared, name, shown):
    panorama = load(shared / "data" / name).panorama
    rows = np.arange(panorama.height) if panorama.missing is None else np.flatnonzero(~panorama.missing.all(1))
    np.testing.assert_allclose(np.array([rows[0], rows[-1] + 1]) / panorama.height, shown, atol=0.01)
    assert 50 < np.median(panorama.image) < 210


def test_a_real_dual_fisheye_is_named(shared):
    with pytest.raises(InputError, match="dual fisheye"):
        load(shared / "data/panoramas/dual_fisheye.jpg")
