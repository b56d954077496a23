"""Wide-gamut and HDR video, as cameras record it in 10 bits, brought to ordinary colours."""

from functools import cache

import cv2
import numpy as np

BT2020, PQ, HLG = 9, 16, 18  # the codes of H.273, for primaries and for two transfer functions
GAMMA = 2.4  # of BT.1886's display
WHITE = 203  # nits, of a white card (BT.2408)
KNEE = 0.75  # of white; brighter light is rolled off, so that highlights keep their shape
LUMA = np.array([[0.2627, 0.6780, 0.0593]])
TO_BT709 = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])  # BT.2407
ROWS = 128  # at a time


def to_standard(codes: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """[H, W, 3] bytes, from 16-bit RGB."""
    pixels = np.empty(codes.shape, np.uint8)
    for top in range(0, len(codes), ROWS):
        light = _light(transfer)[codes[top : top + ROWS]]
        if transfer == HLG:  # as a display of 1000 nits shows it
            light *= 1000 / WHITE * cv2.transform(light, LUMA)[..., None] ** 0.2
        if primaries == BT2020:
            light = cv2.transform(light, TO_BT709).clip(min=0)
        if transfer in (PQ, HLG):
            over = (light - KNEE).clip(min=0)
            light += over / (1 + over / (1 - KNEE)) - over
        pixels[top : top + ROWS] = 255 * light.clip(max=1) ** (1 / GAMMA) + 0.5
    return pixels


@cache
def _light(transfer: int) -> np.ndarray:
    """For each 16-bit code, by BT.2100: PQ's share of white, and HLG's share of the scene's peak."""
    signal = np.linspace(0, 1, 2**16, dtype=np.float32)
    if transfer == PQ:
        root = signal ** (32 / 2523)
        return 10_000 / WHITE * ((root - 107 / 128).clip(min=0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
    if transfer == HLG:
        return np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return signal**GAMMA
