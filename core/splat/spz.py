"""Niantic's .spz file: versions 2 and 3 are one gzip stream, and version 4 is a zstd stream for each array.

Coordinates are stored as in a .ply, which is what most tools do; the specification asks for right, up, back.
"""

import math
import struct
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import zstandard
from torch import Tensor

from ..base.errors import InputError
from ..base.files import reading
from ..base.notes import logger
from .splats import BLOCK, Splats, require_readable

HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, SH degree, fractional bits, flags, streams
CONTENTS = struct.Struct("<I12x")  # version 4: where the table of streams starts
STREAM = struct.Struct("<QQ")  # its size packed, and unpacked
MAGIC, GZIP = b"NGSP", 16 + zlib.MAX_WBITS
COLOUR_GAIN = 0.15
LARGEST = 2**23 - 1  # of a coordinate
USUAL_BITS = 12  # after the binary point: steps of 0.24 mm, out to 2048 m
# Scenes pack to about half their size. Past both of these, a small file is asking for a lot of memory.
BOMB_BYTES, BOMB_RATIO = 2**24, 50
_PARTS, _STEPS = np.arange(4, dtype=np.uint32)[:, None], 511 * 2**0.5  # of a rotation
_DAMAGED = "Save or copy it again"


def write_spz(splats: Splats, path: Path, version: int = 3) -> None:
    if version not in (2, 3, 4):
        raise InputError("spz version", f"{version} is unknown", "Choose 2, 3 or 4")
    degree = 0 if splats.harmonics is None else min(math.isqrt(splats.harmonics.shape[1] + 1) - 1, 3)
    bits = _fractional_bits(splats.means)
    parts = [_encode(block, version, degree, bits) for block in splats.blocks()]
    streams = [b"".join(array.tobytes() for array in arrays) for arrays in zip(*parts, strict=True) if arrays[0].size]
    header = HEADER.pack(MAGIC, version, len(splats), degree, bits, 0, len(streams) if version == 4 else 0)
    if version == 4:
        frames = [zstandard.ZstdCompressor(write_checksum=True).compress(stream) for stream in streams]
        table = [STREAM.pack(len(small), len(large)) for small, large in zip(frames, streams, strict=True)]
        pieces = [header, CONTENTS.pack(HEADER.size + CONTENTS.size), *table, *frames]
    else:
        packer = zlib.compressobj(1, wbits=GZIP)
        pieces = [*map(packer.compress, [header, *streams]), packer.flush()]
    with path.open("wb") as file:
        file.writelines(pieces)


def read_spz(path: Path) -> Splats:
    with reading(path, "an .spz file", zlib.error, zstandard.ZstdError, struct.error):
        with path.open("rb") as file:
            start = file.read(2**17)
        plain = start.startswith(MAGIC)
        header = start[: HEADER.size] if plain else zlib.decompressobj(GZIP).decompress(start, HEADER.size)
        sizes = _sizes(header, (4,) if plain else (2, 3), path.stat().st_size, path)
        streams = (_unpack_zstd if plain else _unpack_gzip)(path.read_bytes(), sizes, path)
    _, version, count, _, bits, *_ = HEADER.unpack(header)
    _, alphas, colours, logs, turns, *rest = (np.frombuffer(s, np.uint8).reshape(count, -1) for s in streams)
    # Each three bytes are read as the top of four, so that the sign lands where it belongs.
    wide = np.ndarray(3 * count, "<i4", b"\0" + streams[0], strides=(3,))
    means = np.multiply(wide >> 8, 0.5**bits, dtype=np.float32).reshape(count, 3)
    sh = from_bytes(colours, 127.5, 255 * COLOUR_GAIN)[:, None]
    if rest:
        sh = np.concatenate([sh, from_bytes(rest[0], 128, 128).reshape(count, -1, 3)], 1)
    decode = _from_first_three if version == 2 else _from_smallest_three
    wxyz = np.concatenate([decode(turns[start : start + BLOCK]) for start in range(0, count, BLOCK)], 1).T
    scales = from_bytes(logs, 160, 16)
    return Splats.from_file_frame(means, np.exp(scales, out=scales), wxyz, from_bytes(alphas[:, 0], 0, 255), sh)


def _encode(splats: Splats, version: int, degree: int, bits: int) -> list[np.ndarray]:
    means, scales, quats, opacities, sh = splats.file_arrays()
    fixed = np.rint(means * 2.0**bits).clip(-LARGEST, LARGEST).astype("<i4").view(np.uint8).reshape(-1, 4)
    return [
        np.stack([fixed[:, byte] for byte in range(3)], 1),
        to_bytes(255 * opacities),
        to_bytes(255 * (COLOUR_GAIN * sh[:, 0] + 0.5)),
        to_bytes(16 * (np.log(scales.clip(1e-20, np.inf)) + 10)),
        _first_three(quats) if version == 2 else _smallest_three(quats),
        to_bytes(128 * sh[:, 1 : (degree + 1) ** 2] + 128),
    ]


def to_bytes(values: Tensor | np.ndarray) -> np.ndarray:
    return np.rint(np.asarray(values)).clip(0, 255).astype(np.uint8)


def from_bytes(codes: np.ndarray, zero: float, steps: float) -> np.ndarray:
    """With `steps` codes to the unit. In place, since new memory costs more than the arithmetic."""
    values = codes.astype(np.float32)
    values -= zero
    values /= steps
    return values


def _fractional_bits(means: Tensor) -> int:
    """Fewer than usual where the sky is too far for them, and more for a very small object."""
    reach = max(-float(means.min()), float(means.max()), 1e-6)
    most = math.floor(math.log2(LARGEST / reach))
    if most < 0:
        raise InputError("splats", f"one lies {reach:.3g} m away, which .spz cannot hold", "Write a .ply")
    if most < USUAL_BITS - 2:
        logger.warning(f"A splat lies {reach:,.0f} m away, so .spz rounds all positions to {1000 / 2**most:.0f} mm.")
    return min(most, max(USUAL_BITS, most - 10), 24)


def _first_three(wxyz: np.ndarray) -> np.ndarray:
    return to_bytes(127.5 * (np.where(wxyz[:, :1] < 0, -wxyz[:, 1:], wxyz[:, 1:]) + 1))


def _from_first_three(codes: np.ndarray) -> np.ndarray:
    """[4, N] w, x, y and z."""
    xyz = from_bytes(codes.T, 127.5, 127.5)
    return np.vstack([_remainder(xyz), xyz])


def _smallest_three(wxyz: np.ndarray) -> np.ndarray:
    """[N] words: which of x, y, z and w is largest, then ten bits for each of the others, the sign first."""
    xyzw = np.stack([wxyz[:, part] for part in (1, 2, 3, 0)])  # [4, N]: numpy is slow along rows of four
    sizes = np.abs(xyzw)
    less = sizes < sizes.max(0)
    words = largest = less[0] * (1 + less[1] * (np.uint32(1) + less[2]))
    kept = largest != _PARTS
    negative = xyzw * (xyzw * ~kept).sum(0) < 0
    codes = np.rint(sizes * _STEPS).clip(0, 511).astype(np.uint32) | negative * np.uint32(512)
    for code, shift in zip(codes * kept, kept * np.uint32(10), strict=True):
        words = words << shift | code
    return words.astype("<u4")


def _from_smallest_three(codes: np.ndarray) -> np.ndarray:
    """[4, N] w, x, y and z."""
    words, parts = codes.view("<u4")[:, 0], _PARTS[[3, 0, 1, 2]]
    largest = words >> 30
    tens = (words >> 10 * (3 - parts - (largest > parts))) * (largest != parts)
    wxyz = ((tens & 511).view(np.int32) * (1 - (tens >> 8 & 2).view(np.int32))).astype(np.float32) / _STEPS
    return wxyz + _remainder(wxyz) * (largest == parts)


def _remainder(others: np.ndarray) -> np.ndarray:
    return np.sqrt((1 - np.square(others).sum(0)).clip(0, 1))


def _sizes(header: bytes, versions: tuple[int, ...], file_size: int, path: Path) -> list[int]:
    """The bytes of each array that the header promises."""
    magic, version, count, degree, bits, *_ = HEADER.unpack(header)
    if magic != MAGIC:
        raise InputError(path, "is not an .spz file", "Give it the suffix of its real format")
    if version not in versions:
        raise InputError(path, f"claims .spz version {version}", "Save it as version 2, 3 or 4")
    if not count or degree > 4 or bits > 24:
        raise InputError(path, f"claims {count:,} splats of degree {degree} with {bits} fractional bits", _DAMAGED)
    sizes = [count * each for each in (9, 1, 3, 3, 3 if version == 2 else 4, 3 * degree * (degree + 2)) if each]
    if sum(sizes) > max(BOMB_BYTES, BOMB_RATIO * file_size):
        raise InputError(path, f"claims {count:,} splats, too many for {file_size:,} bytes", _DAMAGED)
    require_readable(count, path)
    return sizes


def _unpack_gzip(data: bytes, sizes: list[int], path: Path) -> list[memoryview]:
    ends = np.cumsum([HEADER.size, *sizes]).tolist()
    unpacker = zlib.decompressobj(GZIP)
    whole = memoryview(unpacker.decompress(data, ends[-1] + 2**16))  # with room for extensions, which are ignored
    if len(whole) < ends[-1] or not unpacker.eof:
        raise InputError(path, "does not end where its splats do", _DAMAGED)
    return [whole[start:end] for start, end in pairwise(ends)]


def _unpack_zstd(data: bytes, sizes: list[int], path: Path) -> list[memoryview]:
    streams, (table,) = [], CONTENTS.unpack_from(data, HEADER.size)
    start = table + data[HEADER.size - 1] * STREAM.size
    for index, size in enumerate(sizes):
        length, _ = STREAM.unpack_from(data, table + index * STREAM.size)
        # As a stream, since a frame's own header may claim any size.
        with zstandard.ZstdDecompressor().stream_reader(memoryview(data)[start : start + length]) as reader:
            streams.append(memoryview(reader.read(size + 1)))
        start += length
        if len(streams[-1]) != size or start > len(data):
            raise InputError(path, "does not end where its splats do", _DAMAGED)
    return streams
