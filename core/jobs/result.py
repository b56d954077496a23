"""What every job that makes splats leaves in its folder."""

import json
import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from ..base.files import digest
from ..base.notes import hearing_notes, logger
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
EXTRAS = "graph.json", "depth.npy"  # which only some jobs write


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
        common = {"backend": backend, "versions": versions(), "stages": stage.costs, "extras": {}}
        return cls(splats, trajectory, picture, {"version": 1, "splats": len(splats), **own, **common})

    def outdates(self, files: dict[str, Path], inputs: Iterable[object]) -> list[Path]:
        """The earlier result's extras, less those that `files` replace. Any among the `inputs` pass to this one."""
        folder, used = files["report.json"].parent, {Path(n).resolve() for n in inputs if isinstance(n, str | Path)}
        earlier, stale = _unchanged_extras(folder), []
        for file in (folder / name for name in EXTRAS if name not in files):
            if file.name in earlier and file.resolve() in used:
                self.report["extras"][file.name] = earlier[file.name]
            elif file.name in earlier:
                stale.append(file)
            elif file.name == "graph.json" and file.exists() and file.resolve() not in used:
                logger.warning(f"{file} may be your own, so it stays. Other commands read it: move it if it is stale.")
        return stale

    def write(self, files: dict[str, Path], title: str) -> None:
        """A path that is not among the files is not written. Extras among them have been written already."""
        self.report["extras"] |= {name: digest(files[name]) for name in EXTRAS if name in files}
        write_ply(self.splats, files["scene.ply"])
        write_page(self.splats, files["view.html"], self.trajectory, title)
        self.preview.save(files["preview.jpg"], quality=90)
        files["report.json"].write_text(json.dumps(self.report, indent=2) + "\n", "utf-8")
        if "path.json" in files:
            files["path.json"].write_text(self.trajectory.to_json(), "utf-8")


def _unchanged_extras(folder: Path) -> dict[str, str]:
    """With their digests. A user's own file of the same name, or one that was edited, is not among them."""
    try:
        written = json.loads((folder / "report.json").read_bytes()).get("extras", {})
        found = {name: digest(folder / name) for name in EXTRAS if (folder / name).is_file()}
        return {name: mark for name, mark in found.items() if written.get(name) == mark}
    except (OSError, ValueError, AttributeError, RecursionError):  # there is no report, or it is not ours
        return {}


@contextmanager
def collecting_notes(depth: Depth | None) -> Iterator[list[str]]:
    notes = list(depth.notes if depth else ())
    with hearing_notes(lambda level, note: notes.append(note), logging.WARNING):
        yield notes
