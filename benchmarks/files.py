"""Reading and writing files, beside peers, and beside the library underneath on the same bytes."""

import gzip
from functools import partial

import av
import inputs
import numpy as np
import peers
from measure import drain, timed
from PIL import Image

from panoroam.core.jobs.export import save_splats
from panoroam.core.panorama.files import read_panorama, write_panorama
from panoroam.core.splat.formats import READERS, read_splats
from panoroam.core.video.colour import EXACT
from panoroam.core.video.files import ENCODERS, choose_codec, write_video
from panoroam.core.video.video import read_video

FRAMES = {"small": 20, "usual": 10, "large": 3}


def beside(peer, *arguments):
    return {"baseline": (peer[0], partial(peer[1], *arguments))} if peer else {}


def splat_files(size, folder):
    source = inputs.splats(folder, size)
    splats, given, plain = read_splats(source), inputs.count(source), folder / "plain"
    arrays = [field.numpy() for field in (splats.means, splats.scales, splats.quats, splats.opacities, splats.colours)]
    for suffix in ".ply", ".spz", ".splat", ".glb":
        file = folder / f"written{suffix}"
        save_splats(splats, file)
        if suffix == ".spz":
            data = gzip.decompress(file.read_bytes())
            write = "zlib", lambda data=data: plain.write_bytes(gzip.compress(data, 1))
            read = "zlib", lambda file=file: gzip.decompress(file.read_bytes())
        else:
            write = "the bytes alone", partial(np.fromfile(file, np.uint8).tofile, plain)
            read = "the bytes alone", partial(np.fromfile, file, np.uint8)
        peer = beside(peers.WRITERS.get(suffix), plain, *arrays)
        yield timed(f"Writing `{suffix}`", given, partial(save_splats, splats, file), limit=write, **peer)
        if suffix in READERS:
            peer = beside(peers.READERS.get(suffix), file)
            yield timed(f"Reading `{suffix}`", given, partial(read_splats, file), limit=read, **peer)
        file.unlink()
    plain.unlink()


def encode(frames, file):
    encoder, options = ENCODERS[choose_codec("auto", *frames[0].shape[:2])]
    with av.open(str(file), "w") as container:
        stream = container.add_stream(encoder, 30, options)
        stream.height, stream.width = frames[0].shape[:2]
        for pixels in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(stream.encode())


def decode(file, **options):
    with av.open(str(file)) as container:
        drain(frame.to_ndarray(format="rgb24", **options) for frame in container.decode(video=0))


def rows(size, device, folder):
    yield from splat_files(size, folder)
    source, picture, video = inputs.panorama(folder, size)[0], folder / "written.jpg", folder / "written.mp4"
    image = read_panorama(source).image
    given, frames = f"{image.shape[1]} wide", [np.roll(image, 3 * n, 1) for n in range(FRAMES[size])]
    pillow = "Pillow", lambda: np.asarray(Image.open(source))
    yield timed("Reading a JPEG panorama", given, partial(read_panorama, source), limit=pillow)
    pillow = "Pillow", lambda: Image.fromarray(image).save(picture, quality=95)
    yield timed("Writing a JPEG panorama", given, partial(write_panorama, image, picture), limit=pillow)
    given, plain = f"{len(frames)} frames, {given}", ("PyAV", partial(encode, frames, folder / "plain.mp4"))
    yield timed("Writing video", given, partial(write_video, frames, video, 30), 1, limit=plain)
    plain = "PyAV with rough colour", partial(decode, video)
    exact = "PyAV with the same colour", partial(decode, video, interpolation=EXACT)
    yield timed("Reading video", given, lambda: drain(read_video(video).frames()), baseline=exact, limit=plain)
