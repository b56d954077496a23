"""Ways across a floor that is given as cells."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree

from ..sphere.directions import length

CELL = 0.1  # metres


def link(cells: np.ndarray, toll: np.ndarray) -> csr_array:
    """The cost of each step between neighbours of [N, 3] cells: its length, times the higher toll of the two."""
    a, b = KDTree(cells).query_pairs(1.5 * CELL, output_type="ndarray").T
    return csr_array((length(cells[a] - cells[b]) * np.maximum(toll[a], toll[b]), (a, b)), (len(cells), len(cells)))


def route(links: csr_array, stops: Sequence[int]) -> list[int]:
    """The cheapest cells from stop to stop, without the last. The stops must be connected."""
    cells, towards = [], dijkstra(links, directed=False, indices=stops[1:], return_predecessors=True)[1]
    for (cell, goal), following in zip(pairwise(stops), towards, strict=True):
        while cell != goal:
            cells.append(cell)
            cell = following[cell]
    return cells
