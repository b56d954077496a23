"""Niantic's .spz file: versions 2 and 3 are one gzip stream, and version 4 is a zstd stream for each array.

Coordinates are stored as in a .ply, which is what most tools do; the specification asks for right, up, back.
"""

import math
import struct
import zlib
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import zstandard
from torch import Tensor

from ..base.errors import InputError
from ..base.files import reading
from ..base.notes import logger
from .splats import Splats, require_readable

HEADER = struct.Struct("<4sIIBBBB")  # magic, version, count, SH degree, fractional bits, flags, streams
CONTENTS = struct.Struct("<I12x")  # version 4: where the table of streams starts
STREAM = struct.Struct("<QQ")  # its size packed, and unpacked
MAGIC, GZIP = b"NGSP", 16 + zlib.MAX_WBITS
COLOUR_GAIN = 0.15
LARGEST = 2**23 - 1  # of a coordinate
USUAL_BITS = 12  # after the binary point: steps of 0.24 mm, out to 2048 m
# Scenes pack to about half their size. Past both of these, a small file is asking for a lot of memory.
BOMB_BYTES, BOMB_RATIO = 2**24, 50
_OTHERS = torch.tensor([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
_DAMAGED = "Save or copy it again"


def write_spz(splats: Splats, path: Path, version: int = 3) -> None:
    if version not in (2, 3, 4):
        raise InputError("spz version", f"{version} is unknown", "Choose 2, 3 or 4")
    means, scales, quats, opacities, sh = (field.float().cpu() for field in splats.to_file_frame())
    degree, bits = min(math.isqrt(sh.shape[1]) - 1, 3), _fractional_bits(means)
    fixed = (means * 2.0**bits).round_().clamp_(-LARGEST, LARGEST).int().contiguous().numpy()
    xyzw = quats.roll(-1, 1)
    arrays = [
        fixed.view(np.uint8).reshape(-1, 4)[:, :3],
        to_bytes(255 * opacities),
        to_bytes(255 * (COLOUR_GAIN * sh[:, 0] + 0.5)),
        to_bytes(16 * (scales.log() + 10)),
        _first_three(xyzw) if version == 2 else _smallest_three(xyzw),
        to_bytes(128 * sh[:, 1 : (degree + 1) ** 2] + 128),
    ]
    streams = [array.tobytes() for array in arrays if array.size]
    header = HEADER.pack(MAGIC, version, len(means), degree, bits, 0, len(streams) if version == 4 else 0)
    if version == 4:
        packed = [zstandard.ZstdCompressor(write_checksum=True).compress(stream) for stream in streams]
        table = [STREAM.pack(len(small), len(large)) for small, large in zip(packed, streams, strict=True)]
        pieces = [header, CONTENTS.pack(HEADER.size + CONTENTS.size), *table, *packed]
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
    arrays = [np.frombuffer(stream, np.uint8).reshape(count, -1) for stream in streams]
    wide = np.zeros((3 * count, 4), np.uint8)
    wide[:, 1:] = arrays[0].reshape(-1, 3)  # in the top three bytes, so that the sign lands where it belongs
    means = torch.from_numpy(wide.view("<i4").reshape(count, 3).astype(np.float32)) / 2.0 ** (bits + 8)
    alphas, colours, logs, *rest = (torch.from_numpy(array.astype(np.float32)) for array in arrays[1:4] + arrays[5:])
    xyzw = _from_first_three(arrays[4]) if version == 2 else _from_smallest_three(arrays[4])
    bands = [(colours / 255 - 0.5) / COLOUR_GAIN, *(values.div_(128).sub_(1) for values in rest)]
    sh = torch.cat(bands, 1).view(count, -1, 3)
    return Splats.from_file_frame(means, (logs / 16 - 10).exp(), xyzw.roll(1, 1), alphas[:, 0] / 255, sh)


def to_bytes(values: Tensor) -> np.ndarray:
    return values.round().clamp_(0, 255).byte().numpy()


def _fractional_bits(means: Tensor) -> int:
    """Fewer than usual where the sky is too far for them, and more for a very small object."""
    reach = max(float(means.abs().max()), 1e-6)
    most = math.floor(math.log2(LARGEST / reach))
    if most < 0:
        raise InputError("splats", f"one lies {reach:.3g} m away, which .spz cannot hold", "Write a .ply")
    if most < USUAL_BITS - 2:
        logger.warning(f"A splat lies {reach:,.0f} m away, so .spz rounds all positions to {1000 / 2**most:.0f} mm.")
    return min(most, max(USUAL_BITS, most - 10), 24)


def _first_three(xyzw: Tensor) -> np.ndarray:
    return to_bytes(127.5 * (xyzw[:, :3] * torch.where(xyzw[:, 3:] < 0, -1, 1) + 1))


def _from_first_three(codes: np.ndarray) -> Tensor:
    xyz = torch.from_numpy(codes.astype(np.float32)) / 127.5 - 1
    return torch.cat([xyz, _remainder(xyz)], 1)


def _smallest_three(xyzw: Tensor) -> np.ndarray:
    """[N] words: which part is largest, then ten bits for each of the others, the sign first."""
    largest = xyzw.abs().argmax(1)
    others = xyzw.gather(1, _OTHERS[largest]) * xyzw.gather(1, largest[:, None]).sign()
    codes = (others.abs() * (511 * 2**0.5)).round_().clamp_(max=511).add_(others < 0, alpha=512)
    first, second, third = codes.numpy().astype(np.uint32).T
    return (largest.numpy().astype(np.uint32) << 30 | first << 20 | second << 10 | third).astype("<u4")


def _from_smallest_three(codes: np.ndarray) -> Tensor:
    words = codes.view("<u4")
    values = np.concatenate([np.arange(512), -np.arange(512)]).astype(np.float32) / np.float32(511 * 2**0.5)
    others = torch.from_numpy(values[words >> np.array([20, 10, 0], np.uint32) & 1023])
    largest = torch.from_numpy((words[:, 0] >> 30).astype(np.int64))
    return _remainder(others).repeat(1, 4).scatter_(1, _OTHERS[largest], others)


def _remainder(three: Tensor) -> Tensor:
    return (1 - three.square().sum(1, keepdim=True)).clamp_(min=0).sqrt_()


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
        packed, _ = STREAM.unpack_from(data, table + index * STREAM.size)
        # As a stream, since a frame's own header may claim any size.
        with zstandard.ZstdDecompressor().stream_reader(memoryview(data)[start : start + packed]) as reader:
            streams.append(memoryview(reader.read(size + 1)))
        start += packed
        if len(streams[-1]) != size or start > len(data):
            raise InputError(path, "does not end where its splats do", _DAMAGED)
    return streams
