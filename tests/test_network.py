"""Downloads and the vision-language server, against servers on this machine that fail as real ones do."""

import json
import re
import time
import traceback
from contextlib import contextmanager, suppress
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import panoroam
from panoroam import InputError
from panoroam.cli.commands import app
from panoroam.core.base import hub as client
from panoroam.core.base import models
from panoroam.core.graph import describers
from panoroam.core.graph.describers import ServerDescriber
from panoroam.core.jobs.shelf import Shelf

import random_models
from mock_hub import SIGNATURE, listening, mock_hub

CPU, WEIGHTS, KEY = torch.device("cpu"), np.random.default_rng(0).bytes(100_000), "s3cret"


def logged(failure):
    """As ComfyUI would write it."""
    return "".join(traceback.format_exception(failure.value))


def run(*arguments, answer=None):
    return CliRunner().invoke(app, ["models", *arguments], input=answer)


# Downloads


@pytest.fixture
def hub(monkeypatch, tmp_path):
    monkeypatch.delenv("PANOROAM_MODELS", raising=False)
    monkeypatch.setenv("PANOROAM_CACHE", str(tmp_path / "own"))
    with mock_hub(monkeypatch, tmp_path / "hub", {"Preview/preview.ckpt": WEIGHTS, "Refine/refine.ckpt": b"no"}) as hub:
        yield hub


def test_models_are_fetched_only_on_their_terms(hub):
    assert run().stdout.count("not on this machine") == len(models.MODELS)
    refused = run("fetch", "preview", answer="n\n")
    assert "non-commercial research only" in refused.stderr
    assert (refused.exit_code, hub.sent, run("locate", "preview").exit_code) == (1, 0, 2)
    assert run("fetch", "preview", answer="y\n").exit_code == run("locate", "preview").exit_code == 0
    assert (hub.sent, models.size_on_hub("preview"), models.find("refine")) == (len(WEIGHTS), len(WEIGHTS), None)


@pytest.mark.parametrize("links", [True, False])
def test_a_broken_download_resumes_in_a_later_run(hub, tmp_path, monkeypatch, links):
    monkeypatch.setattr("huggingface_hub.file_download.are_symlinks_supported", lambda *_: links)
    hub.allowance = 60_000
    with pytest.raises(InputError, match="Try again, which resumes") as failure:
        models.fetch("preview")
    assert SIGNATURE not in logged(failure)
    assert models.find("preview") is None
    hub.allowance = 10**9
    assert models.fetch("preview").read_bytes() == models.find("preview").read_bytes() == WEIGHTS
    models.fetch("preview")
    assert hub.sent == len(WEIGHTS)
    assert set(hub.tokens) == {None}
    stored = [file for file in (tmp_path / "hub").rglob("*") if not file.is_symlink() and file.stat().st_size > 9999]
    assert len(stored) == 1


def test_a_damaged_download_is_dropped(hub):
    hub.flip = True
    with pytest.raises(InputError, match=r"preview\.ckpt arrived damaged"):
        models.fetch("preview")
    assert models.find("preview") is None
    hub.flip = False
    assert models.fetch("preview").read_bytes() == WEIGHTS


@pytest.mark.parametrize("name", ["preview", "tokenizer", "vae"])
@pytest.mark.parametrize("own_folder", [False, True])
def test_offline_the_file_is_found_where_the_message_says(hub, tmp_path, monkeypatch, name, own_folder):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setenv("PANOROAM_MODELS", str(tmp_path / "my models") * own_folder)
    places = {
        re.search(r"put (\S+) from huggingface.co/\S+ into (.*)\.$", result.stderr).groups()
        for result in (run("fetch", name, "--yes"), run("locate", name))
    }
    ((file, folder),) = places
    assert (file, "my models" in folder) == (models.MODELS[name].file, own_folder)
    (placed := tmp_path / folder / file.rpartition("/")[2]).parent.mkdir(parents=True)
    placed.touch()
    assert models.find(name) == placed


def test_without_the_depth_model_every_way_on_is_named(hub, box_files, tmp_path):
    hub.down = True
    with pytest.raises(InputError, match=r"fetch depth.*safetensors from .* into .*Small-hf.*--depth ground"):
        panoroam.scene(box_files[0], out=tmp_path / "scene")
    assert not (tmp_path / "scene").exists()


def test_hub_ids_load_from_a_mirror_and_then_without_it(hub, tmp_path):
    """The labeller has a tokenizer of transformers and no config.json, as SigLIP does."""
    from tokenizers import Tokenizer
    from tokenizers.models import WordLevel
    from transformers import PreTrainedTokenizerFast

    (source := tmp_path / "source").mkdir()
    random_models.save_labeller(source)
    config = json.loads((source / "open_clip_config.json").read_text())
    config["model_cfg"]["text_cfg"] |= {"hf_tokenizer_name": "some/labeller", "pool_type": "last"}
    (source / "open_clip_config.json").write_text(json.dumps(config))
    words = Tokenizer(WordLevel({"pad": 0, "?": 1}, "?"))
    PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad").save_pretrained(source)
    hub.files |= {file.name: file.read_bytes() for file in source.iterdir()}
    for hub.down in False, True:
        shelf = Shelf(CPU, {"labeller": "some/labeller", "adapter": "some/labeller/Preview/preview.ckpt"})
        shelf.check("labeller")
        assert shelf.labeller()([np.zeros((32, 32, 3), np.uint8)], ["a", "b"]).sum() == pytest.approx(1)
        Shelf(CPU, {"segmenter": "some/labeller"}).check("segmenter")  # though the cache has only some of its files
    with pytest.raises(InputError, match=r"download a\.pth from huggingface.co/other/one into any folder"):
        Shelf(CPU, {"upscaler": "other/one/a.pth"}).check("upscaler")


def test_a_librarys_complaint_loses_its_keys():
    said = f"403 for 'https://me:{KEY}@mirror/a/b?Signature={KEY}&x=1', b'Bearer {KEY}\\n', hf_{KEY * 5}"
    assert client.complaint(OSError(said)) == "403 for 'https://mirror/a/b', b'', "


# The vision-language server


def completion(content):
    return json.dumps({"choices": [{"message": {"content": content}}]})


@contextmanager
def scripted(monkeypatch, *answers, query=""):
    """Each answer is a status, a body and headers, or a function of the handler. The last is repeated."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append((time.monotonic(), self.path))
            if callable(answer := answers[min(len(asked), len(answers)) - 1]):
                with suppress(OSError):
                    answer(self)
                return
            self.send_response(answer[0], f"Bad key {KEY}")
            for name, value in dict(*answer[2:]).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer[1].encode())

        def do_GET(self):
            self.do_POST()

        def log_message(self, *_):
            pass

    monkeypatch.setattr(describers, "FIRST_PAUSE", 0.01)
    with listening(Handler) as server:
        variables = {"URL": f"http://127.0.0.1:{server.server_port}/v1{query}", "MODEL": "seer", "KEY": KEY}
        for name, value in variables.items():
            monkeypatch.setenv(f"PANOROAM_VLM_{name}", value)
        yield asked


def ask(*progress):
    return ServerDescriber.from_environment(*progress)(np.zeros((8, 16, 3), np.uint8), "What?")


def trickle(handler):
    handler.send_response(200)
    handler.end_headers()
    for _ in range(100):
        handler.wfile.write(b" ")
        time.sleep(0.05)


@pytest.mark.parametrize(
    "fault",
    [
        (429, ""),
        (503, "<html>", {"Retry-After": "soon"}),
        (200, ""),
        (200, completion(None)),
        (200, completion(" \n")),
        (200, '{"choices": []}'),
        (200, '{"cho', {"Content-Length": "99"}),
        lambda handler: None,
    ],
)
def test_a_passing_fault_is_tried_again(monkeypatch, fault):
    parts = [{"type": "text", "text": "a "}, {"type": "text", "text": "sofa"}]
    with scripted(monkeypatch, fault, fault, (200, completion(parts)), query="?api-version=1") as asked:
        assert ask() == "a sofa"
    assert [path for _, path in asked] == ["/v1/chat/completions?api-version=1"] * 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_obeyed_and_can_be_cancelled(monkeypatch, as_date):
    def cancel(*_):
        raise KeyboardInterrupt

    def busy(seconds):
        return 429, "", {"Retry-After": formatdate(time.time() + seconds + 1, usegmt=True) if as_date else f"{seconds}"}

    with scripted(monkeypatch, busy(1), (200, completion("bed")), busy(60)) as asked:
        assert ask() == "bed"
        with pytest.raises(KeyboardInterrupt):
            ask(cancel)
    assert asked[1][0] - asked[0][0] > 0.5


@pytest.mark.parametrize(
    ("answer", "tries", "message"),
    [
        ((429, KEY), 4, "429 Too Many Requests.*quota"),
        ((429, "", {"Retry-After": "3600"}), 1, "429"),
        ((502, ""), 4, "502"),
        ((401, KEY), 1, "401.*PANOROAM_VLM_KEY"),
        ((302, "", {"Location": f"/elsewhere?key={KEY}"}), 1, "302.*moved"),
        ((200, f"<html>{KEY}"), 1, "other than a chat completion"),
        ((200, json.dumps({"error": KEY})), 1, "other than a chat completion"),
        (lambda handler: handler.wfile.write(f"{KEY}\r\n".encode()), 1, "gave no answer"),
        (lambda handler: time.sleep(1.2), 1, "no answer in 1 s"),
        (trickle, 1, "no answer in 1 s"),
    ],
)
def test_a_lasting_fault_is_named_without_the_key(monkeypatch, answer, tries, message):
    monkeypatch.setattr(describers, "PATIENCE", 1)
    with (
        scripted(monkeypatch, answer, query=f"?key={KEY}") as asked,
        pytest.raises(InputError, match=message) as failure,
    ):
        ask()
    assert len(asked) == tries
    assert KEY not in logged(failure) + repr(ServerDescriber.from_environment())


def test_an_address_that_cannot_be_sent_is_not_quoted(monkeypatch):
    with scripted(monkeypatch, (200, ""), query=f"?key={KEY} x"), pytest.raises(InputError) as failure:
        ask()
    assert KEY not in logged(failure)


def test_a_server_that_stays_silent_leaves_a_note(monkeypatch, caplog):
    with scripted(monkeypatch, (200, completion(""))) as asked:
        assert (ask(), len(asked)) == ("", 4)
    assert "empty reply" in caplog.text
