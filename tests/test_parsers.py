"""Spoilt input gives a result or an InputError, from every parser. fuzz.py does the same for longer."""

import json
import struct
from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parsers import all_parsers, spoil

from panoroam import InputError
from panoroam.core.graph.graph import read_graph
from panoroam.core.splat.formats import read_splats
from panoroam.train.config import Config


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsers")


@pytest.fixture(scope="module")
def parsers(folder):
    return all_parsers(folder)


def test_every_seed_is_read_and_an_empty_file_is_not(parsers, folder):
    for name, parser in parsers.items():
        for seed in parser.seeds:
            parser(seed, folder)
        if name not in ("xmp", "segment seeds"):
            with pytest.raises(InputError):
                parser(b"", folder)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.integers(0, 2**32), st.integers(1, 3))
def test_spoilt_input_is_read_or_refused(parsers, folder, seed, changes):
    for parser in parsers.values():
        data = (random := Random(seed)).choice(parser.seeds)
        for _ in range(changes):
            data = spoil(data, random)
        with suppress(InputError):
            parser(data, folder)


CONFIG = '[sources]\nreal = "vidéos"\n[[phases]]\nsteps = 7\n'


def poses(**pose):
    return json.dumps({"a": {"position": [0, 0, 0]}, "b": {"position": [1, 0, 0]} | pose})


def transforms(x):
    rows = [[1, 0, 0, x], [0, 1, 0, 0], [0, 0, 1, 0]]
    return json.dumps({"per_image": {f"pano_camera0/{name}": {"transform_matrix": rows} for name in "ab"}})


FAULTS = {
    "a box of no size": ("mp4 boxes", struct.pack(">I4s8x", 0, b"free"), "no whole moov"),
    "a large box of no size": ("mp4 boxes", struct.pack(">I4sQ", 1, b"mdat", 0), "no whole moov"),
    "a child of no size": ("mp4 boxes", struct.pack(">I4sI4s", 16, b"moov", 0, b"free"), "no whole trak"),
    "half a letter in a name": ("graph", r'{"objects": {"\ud800": {}}}', "unusable name"),
    "half a letter in a word": ("graph", r'{"objects": {"a": {"attributes": ["\ud800"]}}}', "attributes"),
    "ANSI": ("config", CONFIG.encode("cp1252"), "line 2 is not UTF-8"),
    "a backslash": ("config", CONFIG.replace("vidéos", r"C:\Users"), "line 2.*single quotes"),
    "a backslash that makes a tab": ("config", CONFIG.replace("vidéos", r"D:\train"), "real is.*single quotes"),
    "deep TOML": ("config", "a = " + "[" * 3000, "not TOML"),
    "an endless integer": ("transforms", transforms(10**400), "too large"),
    "a far position": ("transforms", transforms(1e200), "camera0/a' is at"),
    "a matrix for a position": ("poses", poses(position=[[0] * 3] * 3), "'b' is at"),
    "no rotation": ("poses", poses(rotation=[0, 0, float("nan"), 1]), "rotation of 'b'"),
    "a number for a split": ("split", "1.5", "cannot be read"),
    "a name for a list": ("split", '{"train": "room"}', "not a list"),
    "an endless window": ("checkpoint sizes", json.dumps({"version": 1, "num_heads": 1, "window": 2**70}), "sizes"),
    **{f"deep {name}": (name, "[" * 3000, "recursion") for name in ("transforms", "poses", "checkpoint sizes")},
}


@pytest.mark.parametrize(("name", "data", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named(parsers, folder, name, data, cause):
    with pytest.raises(InputError, match=cause):
        parsers[name](data.encode() if isinstance(data, str) else data, folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_text_opens_as_windows_and_macos_save_it(tmp_path, encoding):
    (tmp_path / "a.toml").write_text(CONFIG, encoding, newline="\r\n")
    config = Config.read(tmp_path / "a.toml")
    assert (config.steps, config.sources) == (7, {"real": tmp_path / "vidéos"})
    text = '{"major": ["Canape\u0301"],\n"objects": {"canapé": {"boxes": [[[0, 0, 0], [1, 1, 1]]]}}}'
    (tmp_path / "a.json").write_text(text, encoding, newline="\r\n")
    graph = read_graph(tmp_path / "a.json")
    assert list(graph.major) == graph.find(["CANAPE\u0301"]) == ["canapé"]


def test_a_file_past_a_limit_is_refused_unread(parsers, tmp_path, monkeypatch):
    monkeypatch.setattr("panoroam.core.splat.splats.MOST_SPLATS", 2)
    monkeypatch.setattr("panoroam.core.base.text.LONGEST", 10)
    monkeypatch.delattr("numpy.fromfile")
    monkeypatch.delattr("pathlib.Path.read_bytes")
    for name in "ply", "splat", "spz", "path", "graph", "config":
        (file := tmp_path / parsers[name].file).write_bytes(parsers[name].seeds[0])
        with pytest.raises(InputError, match=r"claims 3 splats|the limit is"):
            parsers[name].read(file)


def test_a_splat_whose_numbers_would_overflow_is_left_out(parsers, tmp_path):
    for name, copies in ("ply", 1), ("splat", 10):
        data = parsers[name].seeds[0] * copies
        start = data.index(b"end_header\n") + 11 if name == "ply" else 0
        (file := tmp_path / f"a.{name}").write_bytes(data[:start] + struct.pack("<f", 3e38) + data[start + 4 :])
        assert len(read_splats(file)) == 3 * copies - 1
