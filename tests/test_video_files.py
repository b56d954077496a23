import av
import numpy as np
import pytest

from panoroam import InputError
from panoroam.core.metrics.video import Seam, psnr
from panoroam.core.video.colour import EXACT, to_rgb, to_yuv
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video


def counting(count):
    """Frames of flat, saturated colour, of which each shows its number."""
    return np.array([np.full((32, 64, 3), (230, 40 + index % 40 * 5, 30), np.uint8) for index in range(count)])


BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)  # the shares of red and blue in luma
PATCHES = np.random.default_rng(0).integers(20, 236, (4, 8, 3), np.uint8).repeat(16, 0).repeat(16, 1)
MIDDLES, ZERO = np.s_[8::16, 8::16], np.array([16, 128, 128])


def standard(shares, full=False):
    """The matrix from RGB bytes to Y, Cb and Cr, and their values for black."""
    red, blue = shares
    luma = np.array([red, 1 - red - blue, blue])
    rows = np.array([luma, ([0, 0, 1] - luma) / (2 - 2 * blue), ([1, 0, 0] - luma) / (2 - 2 * red)])
    return (rows, ZERO * [0, 1, 1]) if full else (rows * [[219], [224], [224]] / 255, ZERO)


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(
    ("shares", "tag"), [(BT601, "unknown"), (BT601, "smpte170m"), (BT709, "bt709"), (BT2020, "bt2020nc")]
)
def test_colours_are_read_as_the_standards_say(tmp_path, shares, tag, full):
    matrix, black = standard(shares, full)
    coded = np.uint8(np.rint(PATCHES @ matrix.T + black))
    planes = np.concatenate([coded[..., 0], coded[::2, ::2, 1], coded[::2, ::2, 2]], None).reshape(-1, 128)
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        options = {"qp": "0", "colorspace": tag, "color_range": "pc" if full else "tv"}
        stream = file.add_stream("libx264", 30, options, width=128, height=64)
        for frame in av.VideoFrame.from_ndarray(planes, "yuv420p"), None:
            file.mux(stream.encode(frame))
    (read,) = read_video(tmp_path / "a.mp4").frames()
    np.testing.assert_allclose(read[MIDDLES], (coded[MIDDLES] - black) @ np.linalg.inv(matrix).T, atol=0.55)


@pytest.mark.parametrize("form", ["yuv420p", "yuvj422p", "yuv420p10le", "yuva444p", "nv12", "gray", "rgb555le"])
def test_any_layout_at_any_size_is_what_swscale_packs(form):
    noise = np.random.default_rng(0).integers(0, 256, (34, 70, 3), np.uint8)
    frame = av.VideoFrame.from_ndarray(noise, "rgb24").reformat(format=form)
    options = {"interpolation": EXACT, "src_color_range": frame.color_range, "dst_colorspace": "ITU601"}
    for height, width in (34, 70), (17, 33), (50, 100):
        assert np.array_equal(
            to_rgb(frame, height, width), frame.reformat(width, height, "rgb24", **options).to_ndarray()
        )


def test_colours_are_written_as_bt709_says():
    (matrix, black), planes = standard(BT709), to_yuv(av.VideoFrame.from_ndarray(PATCHES, "rgb24")).to_ndarray()
    coded = np.dstack([planes[:64][MIDDLES], *planes[64:].reshape(2, 32, 64)[:, 4::8, 4::8]])
    np.testing.assert_allclose(coded, PATCHES[MIDDLES] @ matrix.T + black, atol=0.55)


@pytest.mark.parametrize("codec", ["h264", "h265"])
def test_colour_comes_back_where_it_was(tmp_path, codec):
    wave = 90 * np.sin(np.arange(128) * np.pi / 8)
    picture = np.full((64, 128, 3), 128, np.uint8)
    picture[..., 2] = np.rint(128 + wave)
    write_video([picture], tmp_path / "a.mp4", 30, codec=codec)
    (read,) = read_video(tmp_path / "a.mp4").frames()
    error, slope = (read[..., 2] - 128.0 - wave)[:, 16:-16].mean(0), np.gradient(wave)[16:-16]
    assert abs(error @ slope / (slope @ slope)) < 0.1  # pixels


def test_lossless_files_lose_nothing(tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (9, 32, 64, 3), np.uint8)
    write_video(frames, tmp_path / "a.mp4", 30, speed=2.5, lossless=True)
    video = read_video(tmp_path / "a.mp4")
    assert (video.count, video.fps, video.speed) == (9, 30, 2.5)
    assert np.array_equal(list(video.frames()), frames)


@pytest.mark.parametrize(
    ("name", "encoder"), [("a.mp4", None), ("a.mkv", "libx264"), ("a.avi", "mpeg4"), ("a.webm", "libvpx")]
)
def test_the_end_of_a_long_video_is_read_in_its_colours(tmp_path, name, encoder):
    frames = counting(600)
    if encoder is None:
        write_video(frames, tmp_path / name, 30)
    else:
        with av.open(str(tmp_path / name), "w") as file:
            stream = file.add_stream(encoder, 25, width=64, height=32)
            for frame in [*(av.VideoFrame.from_ndarray(pixels, "rgb24") for pixels in frames), None]:
                file.mux(stream.encode(frame))
    video = read_video(tmp_path / name)
    whole = np.array(list(video.frames()))
    assert (video.count, video.speed) == (600, None)
    assert np.abs(whole.astype(int) - frames).mean() < 2.5
    for start in 1, 249, 519, 599:
        assert np.array_equal(list(video.frames(start)), whole[start:])


def test_a_copy_cut_between_key_frames_counts_what_shows(tmp_path):
    write_video(counting(300), tmp_path / "whole.mp4", 30)
    with av.open(str(tmp_path / "whole.mp4")) as whole, av.open(str(tmp_path / "cut.mkv"), "w") as cut:
        stream = cut.add_stream_from_template(whole.streams.video[0])
        for packet in [packet for packet in whole.demux() if packet.size][20:]:
            packet.stream = stream
            cut.mux(packet)
    video = read_video(tmp_path / "cut.mkv")
    assert 0 < video.count == len(list(video.frames())) < 280


def test_equal_frames_give_equal_files(tmp_path):
    picture = np.random.default_rng(0).integers(0, 256, (12, 24, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    for index in range(5):
        write_video(
            (np.roll(picture, shift, 1) // 2 + shift % 4 for shift in range(241)), tmp_path / f"{index}.mp4", 30
        )
    assert len({file.read_bytes() for file in tmp_path.iterdir()}) == 1


def test_what_is_not_a_whole_360_video_is_refused(tmp_path):
    write_video(counting(5)[:, :, :48], tmp_path / "flat.mp4", 30)
    write_video(counting(5), tmp_path / "whole.mp4", 30)
    (tmp_path / "cut.mp4").write_bytes((tmp_path / "whole.mp4").read_bytes()[:600])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mp4\n")
    for name, message in ("flat", "not 2:1"), ("cut", "cut short"), ("list", "cannot be read"):
        with pytest.raises(InputError, match=message):
            read_video(tmp_path / f"{name}.mp4")


def test_seam_and_psnr_by_hand():
    ramp, seam = np.tile(np.arange(0, 128, 2, dtype=np.uint8)[:, None], (32, 1, 3)), Seam()
    assert len(list(seam.watch([ramp, ramp]))) == 2
    assert seam.summary() == {"across": 126, "elsewhere": 2, "ratio": 63}
    assert psnr([ramp, ramp], [ramp + 1, ramp + 7]) == pytest.approx(20 * np.log10(255 / 5))
