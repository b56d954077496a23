"""BRISQUE and NIQE (Mittal et al. 2012, 2013): how far the local contrast of [H, W, 3] bytes is from a photograph's."""

from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import cv2
import numpy as np
from einops import rearrange
from PIL import Image
from scipy.special import gamma

from ..base.files import reading
from .video import Figure

FEATURES = 36
PATCH = 96  # pixels, of NIQE
SHAPES = np.linspace(0.2, 10, 9801)
MOMENT_RATIOS = gamma(2 / SHAPES) ** 2 / (gamma(1 / SHAPES) * gamma(3 / SHAPES))  # rises with the shape
BLANK = "the view is blank"


def _contrast(grey: np.ndarray) -> np.ndarray:
    """Less the local mean, over the local deviation."""
    mean, square = (cv2.GaussianBlur(x, (7, 7), 7 / 6, borderType=cv2.BORDER_REPLICATE) for x in (grey, grey**2))
    # The fits count values by their sign, so rounding in a flat region must not have one.
    return np.where(np.abs(grey - mean) < 1e-9, 0, grey - mean) / (np.sqrt(np.abs(square - mean**2)) + 1)


def fit_gaussian(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """An asymmetric generalised Gaussian for each [..., H, W]: its shape, mean, and left and right deviations.

    All are NaN where one side has no values.
    """
    squares, axes = values**2, (-2, -1)
    with np.errstate(invalid="ignore"):
        left, right = (np.sqrt((squares * side).sum(axes) / side.sum(axes)) for side in (values < 0, values > 0))
        skew, ratio = left / right, np.abs(values).mean(axes) ** 2 / squares.mean(axes)
    shape = np.interp(ratio * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2, MOMENT_RATIOS, SHAPES)
    return shape, (right - left) * np.sqrt(np.interp(shape, SHAPES, MOMENT_RATIOS)), left, right


def _grey(picture: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY).astype(float)


def brisque_features(picture: np.ndarray) -> np.ndarray:
    """As OpenCV takes them, since the regression is its own."""
    grey, features = _grey(picture), []
    for image in grey, cv2.resize(grey, (grey.shape[1] // 2, len(grey) // 2), interpolation=cv2.INTER_CUBIC):
        contrast = _contrast(image)
        shape, _, left, right = fit_gaussian(contrast)
        features += [shape, (left**2 + right**2) / 2]
        for shift in (0, 1), (1, 0), (1, 1), (-1, 1):
            shape, mean, left, right = fit_gaussian(contrast * np.roll(np.pad(contrast, 1), shift, (0, 1))[1:-1, 1:-1])
            features += [shape, mean, left**2, right**2]
    return np.array(features)


def niqe_features(picture: np.ndarray) -> np.ndarray:
    """[patches, 36]"""
    grey = _grey(picture)[: len(picture) // PATCH * PATCH, : picture.shape[1] // PATCH * PATCH]
    half = Image.fromarray(np.pad(grey, 4, "symmetric").astype(np.float32))  # resized as MATLAB does
    half = half.resize((half.width // 2, half.height // 2), Image.Resampling.BICUBIC)
    features = []
    for image, side in (grey, PATCH), (np.array(half, float)[2:-2, 2:-2], PATCH // 2):
        patches = rearrange(_contrast(image), "(rows h) (columns w) -> (rows columns) h w", h=side, w=side)
        for shift in None, (0, 1), (1, 0), (1, 1), (1, -1):
            shape, mean, left, right = fit_gaussian(patches * np.roll(patches, shift, (1, 2)) if shift else patches)
            scale = np.sqrt(gamma(1 / shape) / gamma(3 / shape))
            features += [shape, mean, scale * left, scale * right] if shift else [shape, scale * (left + right) / 2]
    return np.stack(features, 1)


@dataclass(frozen=True)
class Brisque:
    """A support-vector regression from the features to opinion scores, from 0 (best) to 100."""

    limits: np.ndarray  # [2, 36] of each feature, which become -1 and 1
    vectors: np.ndarray  # [N, 36]
    weights: np.ndarray  # [N]
    sharpness: float  # of the kernel
    offset: float

    @classmethod
    def read(cls, model: Path, limits: Path) -> "Brisque":
        """OpenCV's two files."""
        failures = cv2.error, SystemError, AttributeError, TypeError
        with reading(limits, "OpenCV's BRISQUE range", *failures):
            ranges = (file := _opened(limits)).getNode("range").mat().reshape(2, FEATURES)
        with reading(model, "OpenCV's BRISQUE model", *failures):
            file = _opened(model)  # its nodes live only as long as it does
            machine = file.getNode("opencv_ml_svm")
            decision, sharpness = (
                machine.getNode("decision_functions").at(0),
                machine.getNode("kernel").getNode("gamma"),
            )
            weights, vectors = _numbers(decision.getNode("alpha")), _numbers(machine.getNode("support_vectors"))
            vectors = vectors.reshape(len(weights), FEATURES)
            return cls(ranges, vectors, weights, sharpness.real(), -decision.getNode("rho").real())

    def __call__(self, picture: np.ndarray) -> Figure:
        scaled = 2 * (brisque_features(picture) - self.limits[0]) / (self.limits[1] - self.limits[0]) - 1
        score = self.weights @ np.exp(-self.sharpness * ((self.vectors - scaled) ** 2).sum(1)) + self.offset
        return float(score.clip(0, 100)) if np.isfinite(score) else BLANK


def _opened(path: Path) -> cv2.FileStorage:
    """From memory, since OpenCV cannot open every name on Windows."""
    return cv2.FileStorage(path.read_text("utf-8"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)


def _numbers(node: cv2.FileNode) -> np.ndarray:
    return np.array([_numbers(node.at(index)) for index in range(node.size())] if node.isSeq() else node.real())


@dataclass(frozen=True)
class Niqe:
    """The features of pristine photographs, as a Gaussian."""

    mean: np.ndarray
    covariance: np.ndarray

    @classmethod
    def read(cls, path: Path) -> "Niqe":
        """The authors' own, as BasicSR and MMagic keep it."""
        with reading(path, "NIQE's niqe_pris_params.npz", KeyError, TypeError, BadZipFile), np.load(path) as found:
            return cls(found["mu_pris_param"].reshape(FEATURES), found["cov_pris_param"].reshape(FEATURES, FEATURES))

    def __call__(self, picture: np.ndarray) -> Figure:
        if min(picture.shape[:2]) < 2 * PATCH:
            return f"it takes views of {2 * PATCH} pixels or more"
        features = niqe_features(picture)
        if len(whole := features[np.isfinite(features).all(1)]) < 2:
            return BLANK
        gap = np.nanmean(features, 0) - self.mean
        return float(np.sqrt(gap @ np.linalg.pinv((self.covariance + np.cov(whole.T)) / 2, hermitian=True) @ gap))
