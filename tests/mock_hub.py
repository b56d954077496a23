"""As much of Hugging Face's hub as its client asks for, on this machine. Weights come from a second server."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

# Before anything is patched: it reads the endpoint when it is first imported, and would keep the mock's.
from huggingface_hub.hf_api import api

COMMIT, SIGNATURE = "c" * 40, "s1gned"


@contextmanager
def listening(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def mock_hub(monkeypatch, cache, files):
    """Every repository holds `files`. Of weights it sends only `allowance` bytes more, and counts those `sent`."""
    hub = SimpleNamespace(files=files, allowance=10**9, sent=0, flip=False, down=False, tokens=[])

    def etag(name):
        return (hashlib.sha1 if name.endswith(".json") else hashlib.sha256)(files[name]).hexdigest()

    class Handler(BaseHTTPRequestHandler):
        def reply(self, status, body=b"", length=None, **headers):
            self.send_response(status)
            for name, value in {"Content_Length": len(body) if length is None else length, **headers}.items():
                self.send_header(name.replace("_", "-"), str(value))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        def do_GET(self):
            path = unquote(urlsplit(self.path).path)
            name = path.split("/", 5)[-1]
            if hub.down:
                self.reply(403)
            elif path.startswith("/store/"):
                self.send_weights(files[path.removeprefix("/store/")])
            elif "/tree/" in path:
                tree = [{"type": "file", "path": name, "size": len(files[name]), "oid": etag(name)} for name in files]
                self.reply(200, json.dumps(tree).encode())
            elif path.startswith("/api/"):
                listed = [{"rfilename": name, "size": len(data)} for name, data in files.items()]
                self.reply(200, json.dumps({"id": "any/any", "sha": COMMIT, "siblings": listed}).encode())
            elif name not in files:
                self.reply(403)  # as some mirrors do, where the hub has 404
            elif name.endswith(".json"):
                self.reply(200, files[name], ETag=etag(name), X_Repo_Commit=COMMIT)
            else:
                linked = {"X_Linked_Etag": etag(name), "X_Linked_Size": len(files[name]), "X_Repo_Commit": COMMIT}
                self.reply(302, Location=f"http://127.0.0.1:{store.server_port}/store/{name}?by={SIGNATURE}", **linked)

        def do_HEAD(self):
            self.do_GET()

        def send_weights(self, data):
            hub.tokens.append(self.headers["Authorization"])
            if not hub.allowance:
                return self.reply(403)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            part = (data[::-1] if hub.flip else data)[start : start + hub.allowance] * (self.command == "GET")
            hub.allowance, hub.sent = hub.allowance - len(part), hub.sent + len(part)
            span = {"Content_Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
            self.reply(206 if start else 200, part, len(data) - start, **span)

        def log_message(self, *_):
            pass

    with listening(Handler) as server, listening(Handler) as store:
        address = f"http://127.0.0.1:{server.server_port}"
        constants = {"ENDPOINT": address, "HF_HUB_CACHE": str(cache), "DOWNLOAD_CHUNK_SIZE": 1000}
        constants |= {"HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}"}
        for name, value in (constants | {"HF_HUB_OFFLINE": False}).items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.setattr(api, "endpoint", address)
        monkeypatch.setenv("HF_TOKEN", "hf_" + "k" * 34)
        yield hub
