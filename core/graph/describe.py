"""A graph from what a vision-language model says, however untidily."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Protocol

import numpy as np

from ..sphere.images import resize
from .graph import SceneGraph, Thing

MAX_NAMES, MAX_WORDS = 24, 3
STRUCTURE = "wall", "floor", "ceiling", "sky", "ground", "room", "window"  # never salient
NOT_THINGS = {"name", "object", "objects", "major", "attributes", "relations", "image", "panorama", "photo", "scene"}
GRAPH_QUESTION = (
    "This is a 360 degree panorama{about}. List up to 15 objects that are visible in it, as JSON and nothing else: "
    '{{"major": [NAME], "objects": {{NAME: {{"attributes": [WORD], '
    '"relations": [{{"relation": WORD, "target": NAME}}]}}}}}}'
    ". A name is a singular noun without a number. Name no rooms. "
    '"major" holds the {count} most prominent objects, and never a wall, window or floor.'
)
LIST_QUESTION = "What furniture and objects are in this picture? Answer with a list of nouns separated by commas."


class Describer(Protocol):
    def __call__(self, image: np.ndarray, question: str) -> str:
        """About [H, W, 3] bytes."""


def describe(image: np.ndarray, describer: Describer, salient: int, prompt: str = "") -> SceneGraph:
    """A model that cannot write the graph is asked for a plain list. The result is empty if that fails too."""
    image, about = resize(image, min(len(image), 768)), f" of: {prompt}" if prompt else ""
    graph = parse_graph(describer(image, GRAPH_QUESTION.format(about=about, count=salient)), salient)
    if len(graph.things) < 2:
        listed = parse_list(describer(image, LIST_QUESTION))
        graph = SceneGraph(dict.fromkeys(listed, Thing()) | graph.things, graph.major)
    return graph


def parse_graph(reply: str, salient: int) -> SceneGraph:
    """Whatever is usable in a reply that may be fenced, wrapped in prose, cut short or of another shape."""
    import json_repair

    reply = reply.rpartition("</think>")[2][:20_000]
    if reply.count('"') % 2:  # the last word is half written
        reply = reply.rpartition('"')[0]
    candidates: list[dict[str, Any]] = []
    for part in reply.split("```"):
        with suppress(ValueError, RecursionError):
            found = json_repair.loads(part)
            candidates += list(_graphs_in(found)) or [{"objects": found}]
    return max([SceneGraph(), *(_graph(fields, salient) for fields in candidates)], key=lambda graph: len(graph.things))


def _graphs_in(value: Any) -> Iterator[dict[str, Any]]:
    fields = {key.lower(): inner for key, inner in value.items()} if isinstance(value, dict) else {}
    if {"objects", "major"} & fields.keys():
        yield fields
    elif isinstance(value, dict | list):
        for inner in fields.values() if fields else value:
            yield from _graphs_in(inner)


def _graph(fields: dict[str, Any], salient: int) -> SceneGraph:
    things: dict[str, Thing] = {}
    for given, entry in _entries(fields.get("objects")):
        if (name := _name(given)) and len(things) < MAX_NAMES:
            things.setdefault(name, _thing(entry if isinstance(entry, dict) else {}))
    named = (_name(given) for given, _ in _entries(fields.get("major")))
    major = [name for name in dict.fromkeys(named) if name and not is_structure(name)][:salient]
    return SceneGraph(things | {name: Thing() for name in major if name not in things}, tuple(major))


def parse_list(reply: str) -> list[str]:
    """A bulleted line has its name before any colon, and a line of prose after it."""
    lines = (
        line.partition(":")[0] if re.match(r"\s*[-*\d]", line) else line.rpartition(":")[2]
        for line in reply.splitlines()
    )
    names = map(_name, re.split(r"[,;.]|\band\b", ",".join(lines)))
    return list(dict.fromkeys(filter(None, names)))[:MAX_NAMES]


def is_structure(name: str) -> bool:
    return name.split()[-1].removesuffix("s") in STRUCTURE


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _entries(objects: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(objects, dict) and "name" not in objects:
        yield from objects.items()
    else:
        yield from ((entry.get("name") if isinstance(entry, dict) else entry, entry) for entry in _as_list(objects))


def _words(text: Any, most: int = MAX_WORDS) -> str:
    words = re.findall(r"[^\W\d_]+", text.lower()) if isinstance(text, str) else []
    words = words[1:] if words[:1] in (["a"], ["an"], ["the"]) else words
    return " ".join(words) if len(words) <= most and sum(map(len, words)) <= 40 else ""


def _name(text: Any) -> str:
    return "" if (name := _words(text)) in NOT_THINGS else name


def _thing(entry: dict[str, Any]) -> Thing:
    attributes = entry.get("attributes")
    attributes = list(attributes.values()) if isinstance(attributes, dict) else _as_list(attributes)
    pairs = (pair for given in _as_list(entry.get("relations")) for pair in _relations(given))
    return Thing(
        tuple(word for word in dict.fromkeys(map(_words, attributes)) if word not in ("", "word"))[:6],
        tuple(pair for pair in dict.fromkeys(pairs) if all(pair))[:6],
    )


def _relations(given: Any) -> list[tuple[str, str]]:
    """As asked for; or as {"on": "table"}, or "on table"."""
    if isinstance(given, str):
        given = dict([given.strip().rpartition(" ")[::2]])
    elif not isinstance(given, dict):
        given = {}
    pairs = [(given.get("relation"), given.get("target"))] if {"relation", "target"} & given.keys() else given.items()
    return [(_words(relation, 4), _name(target)) for relation, target in pairs]
