"""Video as cameras, editors and browsers save it."""

import os
import struct
from fractions import Fraction
from itertools import product
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from test_video_files import BT709, BT2020, MIDDLES, PATCHES, standard

from panoroam import InputError
from panoroam.core.base.progress import silent
from panoroam.core.video.files import write_video
from panoroam.core.video.proxy import write_playable
from panoroam.core.video.video import read_video

ENCODERS = {".mp4": "libx264", ".mov": "libx264", ".mkv": "libx264", ".avi": "mpeg4", ".webm": "libvpx-vp9"}


def numbered(count):
    """Each frame's left half is a grey that shows its number, modulo 40."""
    frames = np.zeros((count, 32, 64, 3), np.uint8)
    frames[:, :, :32] = (20 + np.arange(count) % 40 * 5)[:, None, None, None]
    frames[:, :, 48:] = np.random.default_rng(0).integers(100, 130, (count, 32, 16, 1))
    return frames


def numbers(frames):
    return [round((frame[:, :24].mean() - 20) / 5) for frame in frames]


def save(path, frames, rate=25, ticks=None, encoder=None, form="rgb24", coding=(), muxing=(), tags=(), sound=0):
    """Frame i shows at `ticks[i] / rate` seconds. `sound` is in seconds."""
    encoder = encoder or ENCODERS[path.suffix]
    coding = {"crf": "4"} | dict(coding) if encoder.startswith("lib") else {"qmax": "2"}
    with av.open(str(path), "w", container_options=dict(muxing)) as file:
        file.metadata.update(tags)
        first = av.VideoFrame.from_ndarray(frames[0], form)
        stream = file.add_stream(encoder, rate, coding, width=first.width, height=first.height)
        stream.codec_context.pix_fmt = "yuv420p" if form == "rgb24" else form
        audio = file.add_stream("aac", 8000, layout="mono") if sound else None
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, form)
            frame.pts, frame.time_base = index if ticks is None else int(ticks[index]), 1 / Fraction(rate)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            file.mux([*audio.encode(silence), *audio.encode()])
    return path


def patch(path, box, offset, layout, *values):
    """Write over a field of an MP4 box, `offset` bytes after its name."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(box) + 4 + offset, *values)
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("suffix", ENCODERS)
@pytest.mark.parametrize(("rate", "count"), [(Fraction(24000, 1001), 30), (120, 30), (1, 3), (30, 1)])
def test_any_rate_and_length(tmp_path, suffix, rate, count):
    video = read_video(save(tmp_path / f"a{suffix}", numbered(count), rate))
    assert video.count == count
    assert video.fps == pytest.approx(rate, rel=1e-4)
    assert numbers(video.frames()) == list(range(count))


@pytest.mark.parametrize("suffix", ENCODERS)
def test_a_varying_rate_keeps_every_frame_and_the_length(tmp_path, suffix):
    ticks = np.cumsum([0] + [1] * 19 + [5] * 20)
    video = read_video(save(tmp_path / f"a{suffix}", numbered(40), 60, ticks))
    assert video.fps == pytest.approx(39 / (119 / 60), rel=0.005)
    assert numbers(video.frames(25)) == list(range(25, 40))
    write_playable(video, tmp_path / "b.mp4", 64, silent)
    assert read_video(tmp_path / "b.mp4").fps == pytest.approx(video.fps, rel=1e-4)


def test_files_written_as_streams_have_no_count_and_need_none(tmp_path):
    for name, muxing in ("a.webm", {"live": "1"}), ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}):
        video = read_video(save(tmp_path / name, numbered(40), coding={"g": "8"}, muxing=muxing))
        assert (video.count, numbers(video.frames(37))) == (40, [37, 38, 39])


@pytest.mark.parametrize(
    ("suffix", "encoder"), [(".avi", "libx264"), *product([".mp4", ".mkv"], ["libx264", "libx265"])]
)
def test_every_start_is_exact_where_frames_lean_across_key_frames(tmp_path, suffix, encoder):
    leaning = "keyint=8:min-keyint=8:open-gop=1:bframes=3:b-adapt=0:scenecut=0"
    coding = {"x265-params": f"{leaning}:log-level=none"} if encoder == "libx265" else {"x264-params": leaning}
    video = read_video(save(tmp_path / f"a{suffix}", numbered(30), encoder=encoder, coding=coding))
    assert [numbers(video.frames(start)) for start in range(30)] == [list(range(start, 30)) for start in range(30)]


def test_a_trim_by_edit_list_shows_only_what_was_kept(tmp_path):
    file = save(tmp_path / "a.mp4", numbered(100), coding={"g": "10", "bf": "0"})
    with av.open(str(file)) as container:
        tick = round(1 / float(container.streams.video[0].time_base) / 25)
    (scale,) = struct.unpack_from(">I", data := file.read_bytes(), data.rindex(b"mvhd") + 16)
    patch(file, b"elst", 8, ">II", scale * 10 // 25, 23 * tick)
    video = read_video(patch(file, b"mvhd", 16, ">I", scale * 10 // 25))
    assert (video.count, video.fps, numbers(video.frames())) == (10, 25, list(range(23, 33)))
    assert numbers(video.frames(8)) == [31, 32]


@pytest.mark.parametrize(
    ("matrix", "stored"),
    [
        ((0, 1, -1, 0), np.rot90),  # a phone held upright: shown a quarter turn clockwise
        ((0, -1, 1, 0), lambda shown: np.rot90(shown, -1)),
        ((-1, 0, 0, -1), lambda shown: np.rot90(shown, 2)),
        ((-1, 0, 0, 1), np.fliplr),
    ],
)
def test_a_turned_video_comes_out_as_it_is_shown(tmp_path, matrix, stored):
    write_video([np.ascontiguousarray(stored(PATCHES))], tmp_path / "a.mp4", 30, lossless=True, view="flat")
    a, b, c, d = (value << 16 for value in matrix)
    (read,) = read_video(patch(tmp_path / "a.mp4", b"tkhd", 40, ">5i", a, b, 0, c, d)).frames()
    assert np.array_equal(read, PATCHES)


def test_odd_sizes_and_oblong_pixels(tmp_path):
    odd, narrow = np.pad(PATCHES, ((0, 1), (0, 1), (0, 0)), "edge"), np.ascontiguousarray(PATCHES[:, ::2])
    for name, pixels, coding in ("odd.mkv", odd, {}), ("narrow.mp4", narrow, {"x264-params": "sar=2/1"}):
        (read,) = read_video(
            save(tmp_path / name, [pixels], form="bgr24", encoder="libx264rgb", coding=coding)
        ).frames()
        np.testing.assert_allclose(read[MIDDLES], PATCHES[MIDDLES][..., ::-1], atol=2)


def test_real_footage_with_oblong_pixels(shared):
    video = read_video(shared / "data/panoramas/tunnel.mp4")
    assert next(video.frames(video.count - 1)).shape == (1080, 2160, 3)


def ten_bits(path, signal, shares, **tags):
    """The first frame that is read from [H, W, 3] R'G'B' in 0..1."""
    matrix, black = standard(shares)
    coded = np.uint16(np.rint(4 * (255 * signal @ matrix.T + black)))
    frame = av.VideoFrame(signal.shape[1], len(signal), "yuv444p10le")
    for plane, values in zip(frame.planes, np.moveaxis(coded, -1, 0), strict=True):
        plane.update(values.tobytes())
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 30, {"qp": "0", **tags}, width=frame.width, height=frame.height)
        stream.codec_context.pix_fmt = "yuv444p10le"
        file.mux([*stream.encode(frame), *stream.encode()])
    return next(read_video(path).frames())


def test_ten_bits(tmp_path):
    read = ten_bits(tmp_path / "a.mp4", PATCHES / 255, BT709, colorspace="bt709")
    np.testing.assert_allclose(read[MIDDLES], PATCHES[MIDDLES], atol=1)


@pytest.mark.parametrize(
    ("transfer", "grey", "white"), [("smpte2084", 0.38, 0.58), ("arib-std-b67", 0.38, 0.75)], ids=["PQ", "HLG"]
)
def test_hdr_puts_the_grey_and_white_cards_where_bt2408_does(tmp_path, transfer, grey, white):
    signal = np.repeat([0, grey, white, 1], 32)[:, None] * np.ones((64, 1, 3))
    tags = {"colorspace": "bt2020nc", "color_primaries": "bt2020", "color_trc": transfer}
    read = ten_bits(tmp_path / "a.mp4", signal, BT2020, **tags)[32, 16::32]
    expected = 255 * np.array([0, 26 / 203, 0.875, 0.99]) ** (1 / 2.4)  # white is half way up the roll-off
    np.testing.assert_allclose(read, expected[:, None].repeat(3, 1), atol=2)


def test_a_wide_gamut_is_brought_to_bt709(tmp_path):
    widen = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])  # BT.2087
    signal, tags = ((PATCHES / 255) ** 2.4 @ widen.T) ** (1 / 2.4), {"color_primaries": "bt2020"}
    read = ten_bits(tmp_path / "a.mp4", signal, BT2020, colorspace="bt2020nc", **tags)
    assert np.abs(read[MIDDLES] - PATCHES[MIDDLES].astype(int)).mean() < 1.5


@pytest.mark.parametrize("suffix", ENCODERS)
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    muxing = {"movflags": "faststart"} if suffix in (".mp4", ".mov") else {}
    data = save(file := tmp_path / f"a{suffix}", numbered(120), muxing=muxing).read_bytes()
    for share in 0, 0.01, 0.3, 0.5, 0.6, 0.8:
        file.write_bytes(data[: int(share * len(data))])
        with pytest.raises(InputError, match="cut short"):
            read_video(file)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_sound_that_outlasts_the_picture_is_no_damage(tmp_path, suffix):
    assert read_video(save(tmp_path / f"a{suffix}", numbered(5), sound=3)).count == 5


def test_hours_of_time_lapse_and_the_limit_on_frames(tmp_path, monkeypatch):
    file = save(tmp_path / "a.mkv", numbered(3000), Fraction(1, 4), coding={"preset": "ultrafast", "g": "50"})
    video = read_video(file)
    assert (video.count, video.fps, numbers(video.frames(2998))) == (3000, 0.25, [38, 39])
    monkeypatch.setattr("panoroam.core.video.video.MOST_FRAMES", 2999)
    with pytest.raises(InputError, match="over 2,999 frames"):
        read_video(file)


def test_a_picture_past_the_limit_is_refused(tmp_path):
    write_video([np.zeros((32, 16384, 3), np.uint8)], tmp_path / "most.mp4", 30, lossless=True)
    with pytest.raises(InputError, match="not 2:1"):
        read_video(tmp_path / "most.mp4")
    with pytest.raises(InputError, match=r"is 16400 x 32.*16384 x 8192"):
        read_video(save(tmp_path / "a.mkv", [np.zeros((32, 16400, 3), np.uint8)], encoder="ffv1"))


def test_a_name_is_only_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ["A B.MP4", "全景 é.mp4", "100%d.mp4", "-i.mp4", *["concat:a.mp4", "file:b.mp4"] * (os.name != "nt")]:
        write_video(numbered(2), file := Path(name), 30)
        assert (tmp_path / name).is_file()
        assert numbers(read_video(file).frames()) == [0, 1]


@pytest.mark.parametrize("name", ["a.mp4", "a.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile other.mp4\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mp4\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, name, text):
    monkeypatch.chdir(tmp_path)
    write_video(numbered(2), tmp_path / "other.mp4", 30)
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match="cannot be read"):
        read_video(tmp_path / name)


def test_tagged_stereo_and_other_projections_are_named(tmp_path):
    write_video(numbered(2), file := tmp_path / "a.mp4", 30, view="stereo")  # squeezed to 2:1, as for upload
    with pytest.raises(InputError, match="top-bottom stereo pair"):
        read_video(file)
    write_video(numbered(2), file, 30)
    with pytest.raises(InputError, match="part of a sphere"):
        read_video(patch(file, b"prhd", 36, ">II", 2**30, 2**30))  # VR180's bounds, in the box after it


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_untagged_fisheyes_and_stereo_are_told_by_their_looks(shared, tmp_path, suffix):
    def picture(name, height=256):
        return np.array(Image.open(shared / "data/panoramas" / name).convert("RGB").resize((512, height)))

    def fading_in(frame):
        return save(tmp_path / f"a{suffix}", [0 * frame, frame, frame], coding={"g": "1"})

    assert read_video(fading_in(picture("gopro_max.jpg"))).count == 3
    with pytest.raises(InputError, match="dual fisheye"):
        read_video(fading_in(picture("dual_fisheye.jpg")))
    eye = picture("gopro_max.jpg", 128)
    with pytest.raises(InputError, match="top-bottom"):
        read_video(fading_in(pair := np.vstack([eye, np.roll(eye, 2, 1)])))
    write_video([pair], tmp_path / "tagged.mp4", 30)
    assert read_video(tmp_path / "tagged.mp4").count == 1


def test_private_tags_are_left_behind(tmp_path):
    tags = {"location": "+48.8577+002.2950/", "artist": "Private", "creation_time": "2020-01-02T03:04:05Z"}
    file = save(tmp_path / "a.mp4", numbered(2), tags=tags | {"comment": "Private"})
    file.write_bytes(file.read_bytes().replace(b"Private", b"Priv\xe9te"))  # not UTF-8
    write_playable(read_video(file), out := tmp_path / "b.mp4", 64, silent)
    with av.open(str(out)) as copy:
        assert set(copy.metadata) == {"major_brand", "minor_version", "compatible_brands", "encoder"}
    assert all(mark in file.read_bytes() and mark not in out.read_bytes() for mark in (b"Priv", b"loci"))
