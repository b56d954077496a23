import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import truth

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

REPOSITORY = Path(__file__).resolve().parent.parent


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


def required(path):
    """A folder from outside the repository: optional at home, required in CI."""
    if not path.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{path} is missing")
    return path


@pytest.fixture(scope="session")
def shared():
    return required(REPOSITORY.parent / "shared")


@pytest.fixture(scope="session")
def box_files(tmp_path_factory):
    """The analytic room as a panorama file and a depth file."""
    folder = tmp_path_factory.mktemp("box room")
    image, distance = truth.cast(np.zeros(3), truth.rays(128))
    Image.fromarray(image).save(folder / "pano.png")
    np.save(folder / "depth.npy", distance)
    return folder / "pano.png", folder / "depth.npy"
