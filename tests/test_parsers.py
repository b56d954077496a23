"""Spoilt input gives a result or an InputError, from every parser. fuzz.py does the same for longer."""

from contextlib import suppress
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from parsers import all_parsers, spoil

from panoroam import InputError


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
