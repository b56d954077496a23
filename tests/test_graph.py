"""Scene graphs: replies, files, servers, and boxes against the true objects of generated rooms."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from panoroam import InputError
from panoroam.core.base import models
from panoroam.core.base.progress import silent
from panoroam.core.base.settings import GraphSettings
from panoroam.core.depth.depth import Depth
from panoroam.core.graph.describe import describe, parse_graph, parse_list
from panoroam.core.graph.describers import LocalDescriber, ServerDescriber
from panoroam.core.graph.graph import SceneGraph, Thing
from panoroam.core.graph.locate import locate, segment
from panoroam.core.graph.models import Sam
from panoroam.core.graph.solids import Solids
from panoroam.core.jobs.objects import build_graph
from panoroam.core.jobs.shelf import Shelf
from panoroam.core.panorama.files import read_panorama
from panoroam.core.panorama.panorama import Panorama
from panoroam.core.rooms.generate import generate_room
from panoroam.core.sphere.directions import panorama_rays
from panoroam.core.surface.raycast import Raycaster
from panoroam.core.surface.surface import Surface

CPU = torch.device("cpu")
AUTHORS = {
    "objects": {
        "sofa": {"attributes": ["red", "soft"], "relations": [{"target": "floor", "relation": "on"}]},
        "lamp": {"attributes": [], "relations": [{"target": "sofa", "relation": "next to"}]},
    },
    "major": ["sofa"],
}


@contextmanager
def vlm_server(monkeypatch, reply, status=200):
    """On this machine; gives the requests that it gets."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {"URL": f"http://127.0.0.1:{server.server_port}/v1/", "MODEL": "seer", "KEY": "s3cret"}
        for name, value in variables.items():
            monkeypatch.setenv(f"PANOROAM_VLM_{name}", value)
        try:
            yield requests
        finally:
            server.shutdown()


def test_the_authors_file_loads_and_prompts():
    graph = SceneGraph.from_json(json.dumps(AUTHORS).encode("utf-8-sig"), "")
    assert (graph.major, graph.describe("sofa")) == (("sofa",), "red soft sofa, on floor")
    boxes = {name: [[[x, 0, 0], [x + 1, 1, 1]]] for name, x in (("sofa", 0), ("lamp", 5))}
    fields = {"objects": {n: AUTHORS["objects"][n] | {"boxes": b} for n, b in boxes.items()}, "major": list(boxes)}
    located = SceneGraph.from_json(SceneGraph.from_json(json.dumps(fields), "").to_json(), "")
    assert located.prompt_near(np.array([4.0, 0, 0])) == "lamp, next to sofa"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"objects": {', "not JSON"),
        ('{"objects": {" ": {}}}', "unusable name"),
        ('{"objects": []}', 'no "objects"'),
        ('{"objects": {"a": {}}, "major": ["b"]}', "not an object"),
        ('{"objects": {"a": {"attributes": "red"}}}', "list of texts"),
        ('{"objects": {"a": {"relations": [{"target": "b"}]}}}', "a relation"),
        ('{"objects": {"a": {"boxes": [[0, 0, 0], [1, 1, 1]]}}}', "faulty boxes"),
        ('{"objects": {"a": {"boxes": [[[0, 0, NaN], [1, 1, 1]]]}}}', "faulty boxes"),
    ],
)
def test_a_faulty_file_is_named(text, message):
    with pytest.raises(InputError, match=message):
        SceneGraph.from_json(text, "graph.json")


def test_untidy_replies():
    whole = json.dumps(AUTHORS, indent=1)
    for reply in whole, f"Sure! Here it is:\n```json\n{whole}\n```\nAnything else?", whole.replace('"', "'"):
        assert json.loads(parse_graph(reply, 4).to_json())["objects"].keys() == {"sofa", "lamp"}
        assert parse_graph(reply, 4).describe("sofa") == "red soft sofa, on floor"
    for end in range(whole.index('"lamp"'), len(whole)):
        graph = parse_graph(whole[:end], 4)
        assert {"sofa"} <= graph.things.keys() <= {"sofa", "lamp"}
        assert set(graph.major) <= {"sofa"}
    table = {"name": "Coffee_Table 2", "attributes": "oak", "relations": 7}
    listed = json.dumps({"objects": [table, 5, "a rug"], "major": ["wall", "bed"]})
    graph = parse_graph(listed, 4)
    assert (list(graph.things), graph.major, graph.describe("coffee table")) == (
        ["coffee table", "rug", "bed"],
        ("bed",),
        "oak coffee table",
    )
    inner = '{"Objects": {"bed": {"relations": ["next to lamp", {"on": "rug"}]}}, "Major": ["bed"]}'
    for reply in inner, f'{{"scene_graph": {inner}}}', f'As {{"major": [NAME]}}:\n```json\n{inner}```':
        assert parse_graph(reply, 4).describe("bed") == "bed, next to lamp, on rug"
    assert parse_graph('{"major": ["bed", "lamp"], "obj', 4).major == ("bed", "lamp")
    assert parse_list("There are:\n1. Bed: white\n2. Lamp: tall") == ["bed", "lamp"]
    replies = iter(["It is a nice room.", "I can see: a bed, two lamps and a bed."])
    assert list(describe(np.zeros((32, 64, 3), np.uint8), lambda *_: next(replies), 4).things) == ["bed", "two lamps"]


KEYS = st.sampled_from(["objects", "major", "name", "attributes", "relations", "target", "relation", "bed"])
VALUES = st.recursive(
    st.none() | st.integers() | st.text() | KEYS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner)
)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(VALUES, st.integers(0, 300))
def test_any_reply_gives_a_graph_that_can_be_saved(value, end):
    graph = parse_graph(json.dumps(value)[:end], 3)
    assert SceneGraph.from_json(graph.to_json(), "").things.keys() == graph.things.keys()


def test_a_server_gets_the_picture_and_the_key_stays_secret(monkeypatch):
    image = np.zeros((32, 64, 3), np.uint8)
    with vlm_server(monkeypatch, json.dumps(AUTHORS)) as requests:
        assert describe(image, ServerDescriber.from_environment(), 4).major == ("sofa",)
    ((path, headers, body),) = requests
    assert (path, headers["Authorization"], body["model"]) == ("/v1/chat/completions", "Bearer s3cret", "seer")
    assert body["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/jpeg;base64,/9j/")
    with vlm_server(monkeypatch, "", 401), pytest.raises(InputError, match="401") as refusal:
        describe(image, ServerDescriber.from_environment(), 4)
    assert "s3cret" not in str(refusal.value) + repr(ServerDescriber.from_environment())


def overlap(a, b):
    both = (np.minimum(a[1], b[1]) - np.maximum(a[0], b[0])).clip(min=0).prod()
    return both / (np.ptp(a, axis=0).prod() + np.ptp(b, axis=0).prod() - both + 1e-12)


def furnished(seed, height):
    """A room with its sofa across the seam: its surface, and the true box of what shows of each thing."""
    room, rays = generate_room(seed), panorama_rays(height)
    panorama, distance = room.panorama(np.zeros(3), height)
    hits = Raycaster(room.triangles)(np.zeros(3), rays.reshape(-1, 3)).triangle.reshape(distance.shape)
    names = np.where(hits >= 0, room.things[hits], "")
    x, _, z = rays[names == "sofa 0"].mean(0)
    quarters = 2 - round(np.arctan2(z, x) / (np.pi / 2))  # whole quarters, so that boxes stay square to the room
    image, distance, names = (np.roll(part, quarters * height // 2, 1) for part in (panorama.image, distance, names))
    assert (names[:, [0, -1]] == "sofa 0").any(0).all()
    points = {str(name): (rays * distance[..., None])[names == name] for name in np.unique(names) if name}
    return Surface.build(Panorama(image), Depth(distance)), {
        n: np.array([p.min(0), p.max(0)]) for n, p in points.items()
    }


def test_geometry_alone_finds_the_furniture():
    surface, truth = furnished(2, 256)
    graph = build_graph(surface, GraphSettings(), None, "", None)
    for name in "sofa 0", "armchair 1", "bookcase 2", "plant 3":
        assert max(overlap(box, truth[name]) for box in graph.boxes(graph.located)) > 0.5, name
    assert len(graph.major) == 4
    assert any(overlap(box, truth["sofa 0"]) > 0.5 for box in graph.boxes(graph.major))


def test_only_the_things_without_boxes_are_located():
    class Models:
        progress, clear = staticmethod(silent), staticmethod(lambda: None)

        def segmenter(self):
            return lambda image, points, size: (
                np.pad(np.ones((1, 20, 20), bool), ((0, 0), (140, 96), (118, 118))),
                np.ones(1),
            )

        def labeller(self):
            return lambda crops, names: np.tile(np.array(names) == "piano", (len(crops), 1))

    kept = Thing(boxes=np.array([[[0, 0, 0], [1, 1, 1]]]))
    given = SceneGraph({"sofa": kept, "piano": Thing()}, ("piano",))
    graph = build_graph(furnished(2, 64)[0], GraphSettings("local"), given, "", Models())
    assert (graph.located, graph.major) == (["sofa", "piano"], ("piano",))
    assert graph.things["sofa"] is kept


def from_hub(load):
    """Real weights: optional at home, required in CI."""
    try:
        return load()
    except InputError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))


def boxed_and_named(seed):
    """The mean IoU of each thing's best box."""
    surface, truth = furnished(seed, 512)
    image, solids = surface.panorama.image, Solids.of(surface)
    masks = segment(image, solids, from_hub(lambda: Sam.load("facebook/sam-vit-base", CPU)), silent)
    boxes = [box for box in map(solids.box, masks) if box is not None]
    best = {name: max(overlap(box, true) for box in boxes) for name, true in truth.items()}
    from_hub(lambda: models.fetch("labeller"))
    labeller = Shelf(CPU, {}).labeller()
    graph = locate(SceneGraph({name.split()[0]: Thing() for name in truth}), image, solids, masks, labeller)
    named = [any(overlap(box, true) > 0.25 for box in graph.boxes(name.split()[:1])) for name, true in truth.items()]
    print(f"\nroom {seed}: mean IoU {np.mean(list(best.values())):.2f}, {sum(named)} of {len(named)} named")
    assert np.mean(named) >= 0.5
    (sofa,) = [box for box in graph.boxes(["sofa"]) if overlap(box, truth["sofa 0"]) > 0.01]
    assert overlap(sofa, truth["sofa 0"]) > 0.5
    return np.mean(list(best.values()))


@pytest.mark.hub
@pytest.mark.parametrize(("seeds", "least"), [([30], 0.4), pytest.param([30, 31, 32], 0.5, marks=pytest.mark.accept)])
def test_real_sam_and_clip_box_and_name_the_furniture(seeds, least):
    assert np.mean([boxed_and_named(seed) for seed in seeds]) >= least


@pytest.mark.hub
@pytest.mark.accept
@pytest.mark.parametrize("name", ["bedroom.jpg", "hotel.png"])
def test_a_real_vlm_gives_a_valid_graph(shared, name):
    describer = from_hub(lambda: LocalDescriber.load("HuggingFaceTB/SmolVLM-256M-Instruct", CPU, silent))
    graph = describe(read_panorama(shared / "data/rgbd" / name).image, describer, 4)
    print(name, graph.to_json())
    assert "bed" in SceneGraph.from_json(graph.to_json(), name).things
