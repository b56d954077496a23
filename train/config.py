"""A training run's TOML file."""

import sys
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from ..core.base.errors import InputError
from ..core.base.settings import Limited, limited
from ..core.base.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SHIPPED = Path(__file__).with_name("configs")
BACKSLASHES = "Write a Windows folder with / or in single quotes"
Table = TypeVar("Table", bound=Limited)


@dataclass(frozen=True)
class Phase(Limited):
    steps: int = limited(1000, 0, 10**8)
    rate: float = limited(1e-4, 0, 1)
    final_rate: float = limited(1.0, 0, 1)  # as a share, reached along a cosine
    weights: dict[str, float] = field(default_factory=dict)  # of the sources; none means all alike
    loss: Literal["flow", "ode", "dmd", "noise"] = "flow"


@dataclass(frozen=True)
class Run(Limited):
    seed: int = limited(0, 0, 2**31)
    batch: int = limited(64, 1, 2**16)  # over all processes
    samples: int = limited(10**5, 1, 10**9)  # different ones from each source
    decay: float = limited(0.01, 0, 1)
    beta1: float = limited(0.9, 0, 0.9999)
    beta2: float = limited(0.999, 0, 0.9999)
    clip: float = limited(1.0, 1e-6, 1e6)
    warm_up: int = limited(0, 0, 10**6)  # steps, at the start of each phase
    precision: Literal["bf16", "no"] = "bf16"


@dataclass(frozen=True)
class Machine(Limited):
    """What may change when a run is resumed."""

    micro_batch: int = limited(1, 1, 2**16)  # at once in one process; the rest of the batch is accumulated
    checkpointing: bool = True
    cache: bool = True
    workers: int = limited(4, 0, 256)
    save_every: int = limited(500, 1, 10**8)


@dataclass(frozen=True)
class Config:
    path: Path
    root: Path  # that its folders and files are in
    run: Run
    machine: Machine
    phases: list[Phase]
    sources: dict[str, Path]
    model: dict[str, Any]

    @classmethod
    def read(cls, path: Path, data: Path | None = None) -> "Config":
        """Folders are relative to `data`, or else to the file."""
        tables = _read_toml(path)
        known = {"run": dict, "machine": dict, "phases": list, "sources": dict, "model": dict}
        for name, value in tables.items():
            if not isinstance(value, known.get(name, ())):
                raise InputError(
                    path,
                    f"{name!r} is unknown, or of the wrong kind",
                    "Use [run], [machine], [model], [sources] and [[phases]]",
                )
        if (
            not tables.get("phases")
            or not tables.get("sources")
            or not all(isinstance(v, str) for v in tables["sources"].values())
        ):
            raise InputError(path, "lacks [[phases]], or [sources] with a folder for each name", "Add them")
        for name, value in [*tables["sources"].items(), *tables.get("model", {}).items()]:
            # As when "D:\train" is read with a tab.
            if isinstance(value, str) and name != "caption" and min(value, default=" ") < " ":
                raise InputError(path, f"{name} is {value!r:.60}, with a control character", BACKSLASHES)
        sources = {name: (data or path.parent) / folder for name, folder in tables["sources"].items()}
        phases = [table(Phase, phase, path) for phase in tables["phases"]]
        for weights in (phase.weights for phase in phases if phase.weights):
            if weights.keys() - sources.keys() or not all(
                type(w) in (int, float) and 0 < w < 1e9 for w in weights.values()
            ):
                raise InputError(
                    path, f"has the weights {weights}", f"Give numbers over 0 to any of {', '.join(sources)}"
                )
        run, machine = (table(kind, tables.get(kind.__name__.lower(), {}), path) for kind in (Run, Machine))
        return cls(path, data or path.parent, run, machine, phases, sources, tables.get("model", {}))  # type: ignore[arg-type]

    @property
    def steps(self) -> int:
        return sum(phase.steps for phase in self.phases)

    def phase_at(self, step: int) -> tuple[Phase, int]:
        """And the step within it."""
        for phase in self.phases:
            if step < phase.steps:
                break
            step -= phase.steps
        return phase, step


def _read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path, "a training configuration in TOML")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not TOML: {error}", BACKSLASHES if "\\" in text else "Correct it") from error


def table(kind: type[Table], values: Any, path: Path) -> Table:
    defaults = kind()
    if not isinstance(values, dict):
        raise InputError(path, f"{values!r:.40} is not a table", "Write it under a heading")
    for name, value in values.items():
        if not any(name == setting.name for setting in fields(kind)):
            raise InputError(path, f"{name!r} is unknown", f"Choose from {', '.join(s.name for s in fields(kind))}")
        wanted = type(getattr(defaults, name))
        if type(value) is not wanted and (wanted, type(value)) != (float, int):
            raise InputError(path, f"{name} is {value!r:.40}", f"Write it like {getattr(defaults, name)!r}")
    return kind(**values)
