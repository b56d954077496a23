"""metrics.png."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .results import LABELS, Figures

CURVES = {
    "similarity": "CLIP similarity to the first frame",
    "change": "Mean difference from the first frame, levels",
    "psnr": "PSNR, dB",
    "ssim": "SSIM",
    "lpips": "LPIPS",
}


@contextmanager
def _panels(titles: Sequence[str], path: Path, height: float = 3.2) -> Iterator[list[Any]]:
    from matplotlib.figure import Figure

    columns = min(len(titles), 3)
    lines = -(-len(titles) // columns)
    figure = Figure((4.4 * columns, height * lines), layout="constrained")
    panels = [figure.add_subplot(lines, columns, number, title=title) for number, title in enumerate(titles, 1)]
    yield panels
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.ticklabel_format(axis="x", useOffset=False)
    figure.savefig(path, dpi=100)


def plot_curves(curves: Mapping[str, Mapping[str, Sequence[float | None]]], path: Path) -> None:
    """By row and by name, a value for each frame. Videos of different lengths share an axis."""
    names = [name for name in CURVES if any(name in own for own in curves.values())]
    with _panels([CURVES[name] for name in names], path) as panels:
        for name, panel in zip(names, panels, strict=True):
            for index, (row, own) in enumerate(curves.items()):
                values = np.array(own.get(name, ()), float)
                frames = np.linspace(0, 100, len(values)) if len(curves) > 1 else np.arange(len(values))
                panel.plot(frames, values, f"C{index}", label=row)
            panel.set_xlabel("% of the path" if len(curves) > 1 else "frame")
        if len(curves) > 1:
            panels[0].legend()


def plot_samples(samples: Mapping[str, Sequence[Figures]], path: Path) -> None:
    """A dot for each view or scene of each row, and a bar at their mean."""
    values: dict[str, list[Any]] = {
        name: [[one[name] for one in own if not isinstance(one.get(name, ""), str)] for own in samples.values()]
        for name in LABELS
    }
    values = {name: rows for name, rows in values.items() if any(rows)}
    with _panels([LABELS[name] for name in values], path, 1.1 + 0.35 * len(samples)) as panels:
        for rows, panel in zip(values.values(), panels, strict=True):
            for line, row in enumerate(rows):
                if row:
                    panel.plot(row, [line] * len(row), f"C{line}o", alpha=0.5)
                    panel.plot(np.mean(row), line, "k|", markersize=18)
            panel.set_yticks(range(len(rows)), list(samples))
            panel.set_ylim(len(rows) - 0.5, -0.5)
