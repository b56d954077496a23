"""A video as numbered pictures, of colour or of depth."""

import re
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from ..base.shots import View
from ..panorama.files import write_panorama


@dataclass(frozen=True)
class Numbered:
    """The files STEM.00000.SUFFIX, STEM.00001.SUFFIX and so on, in one folder."""

    folder: Path
    stem: str
    suffix: str

    def files(self, count: int) -> list[Path]:
        return [self.folder / f"{self.stem}.{number:05}{self.suffix}" for number in range(count)]

    def present(self) -> list[Path]:
        name = re.compile(rf"{re.escape(self.stem)}\.\d{{5}}{re.escape(self.suffix)}")
        return sorted(file for file in self.folder.glob("*") if name.fullmatch(file.name))


def write_frame(pixels: np.ndarray, path: Path, view: View) -> None:
    """A PNG. GPano cannot describe a stereo pair, so that is left untagged."""
    if view == "360":
        write_panorama(pixels, path, quick=True)
    else:
        Image.fromarray(pixels).save(path, compress_level=1)


def write_depth(metres: np.ndarray, path: Path) -> None:
    """[H, W] as an EXR of float metres, or a 16-bit PNG of millimetres that stops at 65.535 m."""
    if path.suffix == ".png":
        Image.fromarray(np.rint(1000 * metres).clip(0, 65535).astype(np.uint16)).save(path, compress_level=1)
        return
    encoder = av.CodecContext.create("exr", "w")
    encoder.height, encoder.width = metres.shape
    encoder.pix_fmt, encoder.options = "grayf32le", {"format": "float", "compression": "zip16"}
    packets = [*encoder.encode(av.VideoFrame.from_ndarray(metres.astype("<f4"), "grayf32le")), *encoder.encode()]
    path.write_bytes(b"".join(map(bytes, packets)))
