"""A real ComfyUI server on this machine, with the repository as a node pack."""

import json
import os
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from contextlib import closing, contextmanager, suppress

import websocket

ENDINGS = "execution_success", "execution_error", "execution_interrupted"
PICTURE, NODE_TEXT = 1, 3  # kinds of binary message


class Server:
    def __init__(self, base, port):
        self.base, self.address = base, f"127.0.0.1:{port}"

    def request(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(f"http://{self.address}{route}", data, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            return json.loads(error.read())

    def run(self, prompt, on_event=lambda event: None):
        """Every event of one run; the last says how it ended."""
        client, events = uuid.uuid4().hex, []
        with closing(websocket.create_connection(f"ws://{self.address}/ws?clientId={client}", timeout=300)) as feed:
            answer = self.request("/prompt", {"prompt": prompt, "client_id": client})
            if answer.get("error") or answer["node_errors"]:
                return [{"type": "rejected", "data": answer}]
            while not events or events[-1]["type"] not in ENDINGS:
                if isinstance(message := feed.recv(), str):
                    events.append(json.loads(message))
                    on_event(events[-1])
                elif (kind := int.from_bytes(message[:4], "big")) == NODE_TEXT:
                    text = message[8 + int.from_bytes(message[4:8], "big") :].decode()
                    events.append({"type": "text", "data": text})
                elif kind == PICTURE:
                    events.append({"type": "picture", "data": message[8:]})
        return events


@contextmanager
def serve(host, repository, base, frontend=None):
    """`frontend` is the `static` folder of a comfyui-frontend-package, to use in place of the installed one."""
    (base / "custom_nodes").mkdir(parents=True, exist_ok=True)
    (base / "input").mkdir()
    # numba's cache goes by the pack's path, so every server finds the pack in the same place.
    (packs := host / "packs").mkdir(exist_ok=True)
    with suppress(FileExistsError):
        (packs / "PanoRoam").symlink_to(os.path.relpath(repository, packs), target_is_directory=True)
    assert (packs / "PanoRoam").samefile(repository)
    (base / "paths.yaml").write_text(json.dumps({"tests": {"custom_nodes": str(packs)}}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = f"--cpu --listen 127.0.0.1 --port {port} --disable-api-nodes --database-url sqlite:///:memory:".split()
    options += ["--extra-model-paths-config", base / "paths.yaml"]
    options += ["--front-end-root", frontend] if frontend else []
    with (base / "log.txt").open("w") as log:
        command = [sys.executable, host / "main.py", *options, "--base-directory", base]
        process = subprocess.Popen(command, stdout=log, stderr=subprocess.STDOUT, cwd=base)
    try:
        server, deadline, ready = Server(base, port), time.monotonic() + 240, None
        while not ready:
            assert process.poll() is None, (base / "log.txt").read_text()
            assert time.monotonic() < deadline, "ComfyUI did not start"
            time.sleep(0.5)
            with suppress(OSError):
                ready = server.request("/system_stats")
        yield server
    finally:
        process.kill()
        process.wait()
