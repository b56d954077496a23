"""Every parser of ours, with good inputs to start from. fuzz.py and test_parsers.py spoil them."""

import gzip
import json
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import av
import numpy as np
import torch
import zstandard
from safetensors.torch import load, save

from panoroam.core.graph.graph import SceneGraph, Thing, read_graph
from panoroam.core.omniroam.checkpoint import read_checkpoint, write_checkpoint
from panoroam.core.omniroam.network import Network
from panoroam.core.omniroam.refine import parse_seeds
from panoroam.core.omniroam.spec import Spec
from panoroam.core.panorama.files import write_panorama
from panoroam.core.panorama.gpano import parse_gpano
from panoroam.core.splat.dot_splat import write_dot_splat
from panoroam.core.splat.formats import read_splats
from panoroam.core.splat.ply import write_ply
from panoroam.core.splat.splats import Splats
from panoroam.core.splat.spz import CONTENTS, HEADER, STREAM, write_spz
from panoroam.core.trajectory.trajectory import Trajectory, read_trajectory
from panoroam.core.video.files import write_video
from panoroam.core.video.spherical import tag_spherical
from panoroam.core.video.video import read_video
from panoroam.core.video.walk import Walk, scene_folders
from panoroam.train.config import SHIPPED, Config
from panoroam.train.data.layout import write_walk
from panoroam.train.data.posed import read_posed

PICTURE = np.random.default_rng(0).integers(0, 256, (4, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
ODD_VALUES = [None, True, 0, -1, 2, 1e-7, 1e-200, 1e200, 2**63, 10**400, float("nan"), float("inf"), "", "1", "\ud800"]
ODD_VALUES += ["\0", "../a", "a" * 300, [], [[]], [0, 0, 0], [0, 0, 0, 0], {}, {"a": 1}]
ODD_BYTES = [b"0", b"-1", b"9" * 30, b"9" * 5000, b"1e999", b"nan", b"inf", b"[" * 3000, b"\0" * 4, b"\xff" * 4]
ODD_BYTES += [b"\0\0\0\1", b"\x7f\xff\xff\xff", b"\xff\xff\x7f\x7f", b"\xff" * 8, b"\\u0000", "²".encode()]


@dataclass(frozen=True)
class Parser:
    """`read` takes a file that holds `pack(bytes)`. It may raise InputError alone, and checks what it accepts."""

    file: str
    read: Callable
    seeds: list[bytes]
    pack: Callable = bytes

    def __call__(self, data, folder):
        (folder / self.file).write_bytes(self.pack(data))
        self.read(folder / self.file)


def spoil(data, random):
    """One change: of a value, if the data is JSON, or of some bytes."""
    if random.random() < 0.7 and data[:1] == b"{":
        try:
            return json.dumps(_spoil_value(json.loads(data), random)).encode()
        except (ValueError, RecursionError):
            pass
    start = random.randint(0, len(data))
    added = random.choice([random.choice(ODD_BYTES), random.randbytes(random.randint(0, 4))])
    return data[:start] + added + data[start + random.choice([0, 1, len(added), len(added), 40, len(data)]) :]


def _spoil_value(value, random):
    if not value or not isinstance(value, list | dict) or random.random() < 0.1:
        return random.choice(ODD_VALUES)
    key, action = random.choice(list(value) if isinstance(value, dict) else range(len(value))), random.random()
    if action < 0.8:
        value[key] = _spoil_value(value[key], random)
    elif action < 0.87:
        del value[key]
    elif isinstance(value, list):
        value.insert(key, value[key])
    else:
        value[str(random.choice(ODD_VALUES))] = value[key]
    return value


def _splats(file):
    splats = read_splats(file)
    assert len(splats)
    assert splats.table().isfinite().all()
    assert splats.harmonics is None or splats.harmonics.isfinite().all()


def _zstd_spz(data):
    """A version 4 file, from its header and its plain arrays."""
    header, rest = data[: HEADER.size].ljust(HEADER.size), data[HEADER.size :]
    ends = [HEADER.unpack(header)[2] * each for each in (0, 9, 10, 13, 16, 20)]
    plain = [rest[start:end] for start, end in pairwise([*ends, None])][: header[-1]]
    packed = [zstandard.compress(array, 1) for array in plain]
    table = [STREAM.pack(len(small), len(large)) for small, large in zip(packed, plain, strict=True)]
    return b"".join([header, CONTENTS.pack(HEADER.size + CONTENTS.size), *table, *packed])


def _boxes(file):
    tag_spherical(file, "h265" if b"hvcC" in file.read_bytes() else "h264")
    assert b"sv3d" in file.read_bytes()


def _video(file):
    video = read_video(file)
    assert video.fps > 0
    for start in 0, video.count - 1:
        assert next(video.frames(start)).shape == (video.height, 2 * video.height, 3)


def _path(file):
    path = read_trajectory(file)
    assert np.isfinite(path.sample(5)).all()
    assert np.array_equal(Trajectory.from_json(path.to_json(), "again").points, path.points)


def _graph(file):
    graph = read_graph(file)
    graph.topped_up(2).prompt_near(np.zeros(3)).encode()
    assert SceneGraph.from_json(graph.to_json().encode(), "again").to_json() == graph.to_json()


def _config(file):
    config = Config.read(file)
    assert config.phase_at(0)[0] in config.phases


def _walk(file):
    walk = Walk.read(file.parent)
    assert walk.positions.shape == (len(walk.names), 3)
    assert np.isfinite(walk.spacing)


def _poses(file):
    (file.parent / "transforms.json").unlink(missing_ok=True)
    assert all(frame.position.shape == (3,) for frame in read_posed(file.parent, 3))


def _checkpoint(file):
    assert read_checkpoint(file).spec.tokens(960) >= 0


def all_parsers(folder):
    """By name. Their seeds are made in `folder`, by our own writers where we have one."""

    def written(name, write):
        write(folder / name)
        return (folder / name).read_bytes()

    def film(file):
        with av.open(str(file), "w") as container:
            stream = container.add_stream("mpeg4", 25, width=64, height=32)
            for frame in [*(av.VideoFrame.from_ndarray(PICTURE, "rgb24") for _ in range(3)), None]:
                container.mux(stream.encode(frame))

    table = torch.rand(3, 14, generator=torch.Generator().manual_seed(0))
    plain = Splats.from_table(table)
    clouds = plain, replace(plain, harmonics=table[:, :9].reshape(3, 3, 3), invented=table[:, 0] > 0.5)
    spz = {v: [written("a.spz", lambda f, c=c, v=v: write_spz(c, f, v)) for c in clouds] for v in (2, 3, 4)}
    arrays = [gzip.decompress(data)[HEADER.size :] for data in spz[3]]
    movies = {
        (view, codec): written("a.mp4", lambda f, v=view, c=codec: write_video([PICTURE] * 3, f, 30, 2, False, v, c))
        for view, codec in (("flat", "h264"), ("flat", "h265"), ("360", "h264"))
    }
    points = np.array([[0, 0, 0], [1, 0, 0.5], [0.5, -0.3, -1], [0, 0, 0]])
    paths = Trajectory(points[:3], True, lookouts=points[1:2]), Trajectory(points), Trajectory(points, timing="frames")
    sofa = Thing(("red",), (("on", "rug"),), np.sort(points[None, :2], 1))
    write_walk(folder / "walk", ((point, PICTURE, None) for point in points[:3]))
    poses = {name: {"position": [1, 2, number], "rotation": [0, 0.6, 0, 0.8]} for number, name in enumerate("abc")}
    spec = Spec("preview", dim=4, num_heads=1, num_layers=1, ffn_dim=2, text_dim=2, freq_dim=2, channels=1)
    network = written("a.safetensors", lambda file: write_checkpoint(Network(spec), file))
    header_end = 8 + struct.unpack_from("<Q", network)[0]
    tensors, header = load(network), network[8:header_end]
    jpeg = written("a.jpg", lambda file: write_panorama(PICTURE, file))
    xmp = jpeg[jpeg.index(b"<?xpacket begin") : jpeg.index(b'end="w"?>') + 9]
    return {
        "ply": Parser("a.ply", _splats, [written("a.ply", lambda f, c=c: write_ply(c, f)) for c in clouds]),
        "splat": Parser("a.splat", _splats, [written("a.splat", lambda file: write_dot_splat(plain, file))]),
        "spz": Parser("a.spz", _splats, [*spz[2], *spz[3], *spz[4]]),
        "spz in gzip": Parser("a.spz", _splats, list(map(gzip.decompress, spz[2] + spz[3])), gzip.compress),
        "spz in zstd": Parser(
            "a.spz", _splats, [a[: HEADER.size] + b for a, b in zip(spz[4], arrays, strict=True)], _zstd_spz
        ),
        "mp4 boxes": Parser("a.mp4", _boxes, [movies["flat", "h264"], movies["flat", "h265"]]),
        "video": Parser("a.mp4", _video, [movies["360", "h264"], written("a.mkv", film)]),
        "xmp": Parser("a.xmp", lambda file: parse_gpano(file.read_bytes()), [xmp]),
        "path": Parser("path.json", _path, [path.to_json().encode() for path in paths]),
        "graph": Parser("graph.json", _graph, [SceneGraph({"sofa": sofa, "é": Thing()}, ("sofa",)).to_json().encode()]),
        "segment seeds": Parser(
            "a.txt", lambda file: parse_seeds(file.read_text("utf-8", "replace")), [b"3=17, 5 = 2"]
        ),
        "config": Parser("a.toml", _config, [file.read_bytes() for file in sorted(SHIPPED.glob("*-paper.toml"))]),
        "transforms": Parser("transforms.json", _walk, [(folder / "walk/transforms.json").read_bytes()]),
        "poses": Parser("poses.json", _poses, [json.dumps(poses).encode()]),
        "split": Parser("split.json", lambda file: scene_folders(file.parent), [b'{"train": ["a"], "test": ["b"]}']),
        "checkpoint sizes": Parser(
            "a.safetensors",
            _checkpoint,
            [json.loads(header)["__metadata__"]["panoroam"].encode()],
            lambda data: save(tensors, {"panoroam": data.decode(errors="replace")}),
        ),
        "checkpoint": Parser(
            "a.safetensors",
            _checkpoint,
            [header],
            lambda data: struct.pack("<Q", len(data)) + data + network[header_end:],
        ),
    }
