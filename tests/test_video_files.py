import av
import numpy as np
import pytest

from panoroam import InputError
from panoroam.core.metrics.video import Seam, psnr
from panoroam.core.video.files import write_video
from panoroam.core.video.video import read_video


def counting(count):
    """Frames of flat, saturated colour, of which each shows its number."""
    return np.array([np.full((32, 64, 3), (230, 40 + index % 40 * 5, 30), np.uint8) for index in range(count)])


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
