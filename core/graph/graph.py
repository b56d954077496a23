"""The scene graph (RoamScene3D III-B1), and its file."""

import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..base.errors import InputError
from ..base.files import json_fields
from ..base.text import read_text
from ..sphere.directions import length

VERSION = 1
MAX_THINGS, MAX_BOXES, MAX_TEXT = 200, 50, 200
EXAMPLE = 'Write it as {"objects": {"sofa": {"attributes": ["red"], "relations": []}}, "major": ["sofa"]}'
NAMELESS = re.compile(r"object \d+")  # found from geometry


@dataclass(frozen=True)
class Thing:
    attributes: tuple[str, ...] = ()
    relations: tuple[tuple[str, str], ...] = ()  # such as ("on", "rug"); the target need not be in the graph
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 2, 3)))  # low and high corner of each one, metres


@dataclass(frozen=True)
class SceneGraph:
    things: dict[str, Thing] = field(default_factory=dict)
    major: tuple[str, ...] = ()  # the salient things, which steer the camera

    @property
    def located(self) -> list[str]:
        return [name for name, thing in self.things.items() if len(thing.boxes)]

    def boxes(self, names: Sequence[str]) -> np.ndarray:
        return np.concatenate([Thing().boxes, *(self.things[name].boxes for name in names)])

    def topped_up(self, count: int) -> "SceneGraph":
        """With the largest located things added to the salient ones, until `count` of those have boxes."""
        located = sorted(self.located, key=lambda name: -np.ptp(self.things[name].boxes, axis=1).prod(1).max())
        spare = [name for name in located if name not in self.major]
        return replace(self, major=(*self.major, *spare[: max(0, count - (len(located) - len(spare)))]))

    def find(self, names: Sequence[str]) -> list[str]:
        """The graph's own spelling of located things that a user has named."""
        known = {_folded(name): name for name in self.located}
        for name in names:
            if _folded(name) not in known:
                raise InputError(
                    "visit", f"no {name!r} was located", f"Choose from: {', '.join(self.located) or 'none'}"
                )
        return [known[_folded(name)] for name in names]

    def prompt_near(self, point: np.ndarray) -> str:
        """The subgraph of the salient thing that is nearest, in words."""
        names = [name for name in self.major if name in self.located and not NAMELESS.fullmatch(name)]
        if not names:
            return ""
        return self.describe(min(names, key=lambda name: gap(point, self.things[name].boxes).min()))

    def describe(self, name: str) -> str:
        thing = self.things[name]
        return ", ".join([" ".join([*thing.attributes, name]), *map(" ".join, thing.relations)])

    def to_json(self) -> str:
        def entry(name: str, thing: Thing) -> str:
            relations = [{"relation": relation, "target": target} for relation, target in thing.relations]
            fields = {"attributes": thing.attributes, "relations": relations, "boxes": thing.boxes.tolist()}
            return f"\n  {_dump(name)}: {_dump(fields)}"

        things = ",".join(entry(*item) for item in self.things.items())
        return f'{{"version": {VERSION}, "major": {_dump(self.major)}, "objects": {{{things}\n}}}}\n'

    @classmethod
    def from_json(cls, text: str | bytes, subject: str | Path) -> "SceneGraph":
        fields = json_fields(text, subject, VERSION, EXAMPLE)
        if not isinstance(fields.get("objects"), dict):
            raise InputError(subject, 'has no "objects"', EXAMPLE)
        if len(fields["objects"]) > MAX_THINGS:
            raise InputError(subject, f"has {len(fields['objects'])} objects", f"Keep at most {MAX_THINGS}")
        things = {name: _thing(entry, f"{subject}, {name!r:.60}") for name, entry in fields["objects"].items()}
        if not all(name.strip() and _is_text(name) for name in things):
            raise InputError(subject, "has an object with an unusable name", f"Give 1 to {MAX_TEXT} letters")
        known, named = {_folded(name): name for name in things}, _texts(fields.get("major", []), subject, '"major"')
        major = [name if name in things else known.get(_folded(name), name) for name in named]
        if strangers := [name for name in major if name not in things]:
            raise InputError(subject, f'"major" names {strangers[0]!r}, which is not an object', "Spell them alike")
        return cls(things, tuple(dict.fromkeys(major)))


def read_graph(path: Path) -> SceneGraph:
    return SceneGraph.from_json(read_text(path, "a scene graph in JSON"), path)


def gap(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Metres from [..., 3] points to each of [N, 2, 3] boxes: [..., N]."""
    return length(points[..., None, :].clip(boxes[:, 0], boxes[:, 1]) - points[..., None, :])


def _folded(name: str) -> str:
    """Alike in any letter case, and whether an accent is part of its letter or, as macOS may write it, follows it."""
    return unicodedata.normalize("NFC", name).casefold()


def _dump(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _is_text(value: Any) -> bool:
    """JSON can spell half of a surrogate pair, which UTF-8 cannot."""
    return isinstance(value, str) and len(value) <= MAX_TEXT and not re.search("[\ud800-\udfff]", value)


def _texts(values: Any, subject: str | Path, what: str) -> tuple[str, ...]:
    if not isinstance(values, list) or not all(map(_is_text, values)):
        raise InputError(
            subject, f"{what} is {values!r:.60}", f"Write a list of texts, each of up to {MAX_TEXT} letters"
        )
    return tuple(values)


def _thing(entry: Any, subject: str) -> Thing:
    relations = entry.get("relations", []) if isinstance(entry, dict) else None
    if not isinstance(relations, list) or not all(isinstance(relation, dict) for relation in relations):
        raise InputError(subject, f"is {entry!r:.60}", 'Write {"relations": [{"relation": "on", "target": "rug"}]}')
    pairs = [_texts([given.get("relation"), given.get("target")], subject, "a relation") for given in relations]
    try:
        boxes = np.array(entry.get("boxes") or Thing().boxes, float)
    except (ValueError, TypeError, OverflowError):
        boxes = np.zeros(0)
    if boxes.shape[1:] != (2, 3) or len(boxes) > MAX_BOXES or not (np.abs(boxes) < 1e4).all():
        raise InputError(subject, "has faulty boxes", f"Write up to {MAX_BOXES}, each [[x, y, z], [x, y, z]] in metres")
    attributes = _texts(entry.get("attributes", []), subject, '"attributes"')
    return Thing(attributes, tuple((relation, target) for relation, target in pairs), np.sort(boxes, 1))
