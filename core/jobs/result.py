"""What every job that makes splats leaves in its folder."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..base.notes import hearing_notes
from ..depth.depth import Depth
from ..splat.compositors import probe
from ..splat.page import write_page
from ..splat.ply import write_ply
from ..splat.render import Renderer
from ..splat.splats import Splats
from ..trajectory.trajectory import Trajectory
from .preview import preview
from .report import Stages, hardware, versions

RESULT_FILES = "scene.ply", "path.json", "preview.jpg", "view.html", "report.json"


@dataclass(frozen=True)
class Result:
    splats: Splats
    trajectory: Trajectory
    preview: Image.Image
    report: dict[str, Any]

    @classmethod
    def of(cls, splats: Splats, trajectory: Trajectory, rows: int, stage: Stages, own: dict[str, Any]) -> "Result":
        """`rows` is the height of the source, and `own` the job's part of the report."""
        with stage("preview"):
            picture = Image.fromarray(preview(Renderer(splats, stage.device), trajectory, min(rows, 400)))
        backend = {"compositor": probe.best(stage.device), "device": hardware(stage.device)}
        common = {"backend": backend, "versions": versions(), "stages": stage.costs}
        return cls(splats, trajectory, picture, {"version": 1, "splats": len(splats), **own, **common})

    def write(self, files: dict[str, Path], title: str) -> None:
        """A path that is not among the files is not written."""
        write_ply(self.splats, files["scene.ply"])
        write_page(self.splats, files["view.html"], self.trajectory, title)
        self.preview.save(files["preview.jpg"], quality=90)
        files["report.json"].write_text(json.dumps(self.report, indent=2) + "\n", "utf-8")
        if "path.json" in files:
            files["path.json"].write_text(self.trajectory.to_json(), "utf-8")


@contextmanager
def collecting_notes(depth: Depth | None) -> Iterator[list[str]]:
    notes = list(depth.notes if depth else ())
    with hearing_notes(lambda level, note: notes.append(note), logging.WARNING):
        yield notes
