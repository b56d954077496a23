"""Vision-language models: on this machine, or behind an OpenAI-compatible server."""

import base64
import io
import json
import os
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..base.device import half_precision
from ..base.errors import InputError, first_line
from ..base.models import LOCAL_CODE_ONLY, loading
from ..base.progress import Progress

URL_VARIABLE, MODEL_VARIABLE, KEY_VARIABLE = "PANOROAM_VLM_URL", "PANOROAM_VLM_MODEL", "PANOROAM_VLM_KEY"
MAX_TOKENS = 640
PATIENCE = 300  # seconds


@dataclass(frozen=True)
class LocalDescriber:
    network: Any
    processor: Any
    progress: Progress

    @classmethod
    def load(cls, source: str, device: torch.device, progress: Progress) -> "LocalDescriber":
        from transformers import AutoModelForImageTextToText, AutoProcessor

        with loading(source, "a vision-language model"):
            processor = AutoProcessor.from_pretrained(source, **LOCAL_CODE_ONLY)
            network = AutoModelForImageTextToText.from_pretrained(
                source, dtype=half_precision(device), **LOCAL_CODE_ONLY
            )
        return cls(network.to(device), processor, progress)

    @torch.no_grad()
    def __call__(self, image: np.ndarray, question: str) -> str:
        content = [{"type": "image", "image": Image.fromarray(image)}, {"type": "text", "text": question}]
        inputs = self.processor.apply_chat_template(
            [{"role": "user", "content": content}],
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        ).to(self.network.device, self.network.dtype)
        asked = inputs["input_ids"].shape[1]

        def stuck(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            """Small models fall into loops: stop once the last stretch has been said twice before."""
            said = tokens[0, asked:]
            self.progress("Describing", len(said), MAX_TOKENS)
            return ((said.unfold(0, min(48, len(said)), 1) == said[-48:]).all(1).sum() > 2)[None]

        tokens = self.network.generate(**inputs, max_new_tokens=MAX_TOKENS, do_sample=False, stopping_criteria=[stuck])
        self.progress("Describing", MAX_TOKENS, MAX_TOKENS)
        return self.processor.decode(tokens[0, asked:], skip_special_tokens=True)


@dataclass(frozen=True)
class ServerDescriber:
    url: str
    model: str
    key: str = field(repr=False)

    @classmethod
    def from_environment(cls) -> "ServerDescriber":
        """Only from there: a shared workflow must not choose where a picture is sent."""
        url, model, key = (os.environ.get(name, "").strip() for name in (URL_VARIABLE, MODEL_VARIABLE, KEY_VARIABLE))
        if "@" in url:  # the HTTP library would quote the password in its complaint
            raise InputError(URL_VARIABLE, "holds a name or a password", f"Put the key in {KEY_VARIABLE}")
        if not url.startswith(("http://", "https://")) or not model:
            cure = f"Set {URL_VARIABLE} (such as http://localhost:11434/v1), {MODEL_VARIABLE} and any {KEY_VARIABLE}"
            raise InputError("objects", "no server is set", cure)
        if not (key.isascii() and key.isprintable()):  # the HTTP library's complaint would quote it
            raise InputError(KEY_VARIABLE, "holds a character that cannot be sent", "Copy the key again")
        return cls(url.rstrip("/").removesuffix("/chat/completions") + "/chat/completions", model, key)

    def __call__(self, image: np.ndarray, question: str) -> str:
        Image.fromarray(image).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        picture = {"url": f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"}
        content = [{"type": "image_url", "image_url": picture}, {"type": "text", "text": question}]
        body = json.dumps({"model": self.model, "messages": [{"role": "user", "content": content}]}).encode()
        try:
            request = urllib.request.Request(self.url, body, {"Content-Type": "application/json"})
            if self.key:
                request.add_unredirected_header("Authorization", f"Bearer {self.key}")
            with urllib.request.urlopen(request, timeout=PATIENCE) as response:
                return str(json.load(response)["choices"][0]["message"]["content"] or "")
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            cure = f"Check that it is running, and check {MODEL_VARIABLE} and {KEY_VARIABLE}"
            raise InputError(f"The server at {URL_VARIABLE}", f"gave no answer ({first_line(error)})", cure) from error
