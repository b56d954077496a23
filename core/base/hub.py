"""Downloads from Hugging Face, into its client's cache.

The client resumes within a call, but drops a partial file when the call ends, and ours are up to 11 GB. So large files
are first brought to where its cache keeps them, and it then only links them.
"""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from .errors import first_line
from .files import sha256

MARKERS = "config.json", "model_index.json", "open_clip_config.json"  # one of them is in every model's folder
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*|Bearer [^'\"]*|\bhf_[A-Za-z0-9]{20,}")


def complaint(error: Exception) -> str:
    """Without what an HTTP library may quote: a token, a mirror's password or a signed address."""
    return _SECRETS.sub("", first_line(error))


def cached(repository: str, file: str = "") -> Path | None:
    """A file; or the model's folder, which need not be whole."""
    from huggingface_hub import try_to_load_from_cache

    for name in [file] if file else MARKERS:
        if isinstance(path := try_to_load_from_cache(repository, name), str):
            return Path(path) if file else Path(path).parent
    return None


def sizes(repository: str, patterns: Sequence[str]) -> dict[str, int]:
    """Bytes of each file that matches; 0 from a mirror that does not say."""
    from huggingface_hub import model_info

    files = model_info(repository, files_metadata=True).siblings or []
    return {file.rfilename: file.size or 0 for file in files if any(fnmatchcase(file.rfilename, p) for p in patterns)}


def download(repository: str, patterns: Sequence[str]) -> Path:
    """The folder that holds them. A broken download goes on where it stopped, and is never taken for a whole one."""
    from huggingface_hub import snapshot_download

    if not (names := sizes(repository, patterns)):
        raise FileNotFoundError("the repository has no such file")
    blobs = {name: _bring(repository, name) for name in names}
    folder = Path(snapshot_download(repository, allow_patterns=list(patterns)))
    for name, blob in blobs.items():
        if blob and not (folder / name).is_symlink():  # Windows, as a rule: the client made a copy
            blob.unlink(missing_ok=True)
    return folder


def _bring(repository: str, name: str) -> Path | None:
    """The blob of a large file that the cache lacks. The hub names those by their SHA-256."""
    from filelock import FileLock
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.file_download import http_get, repo_folder_name
    from huggingface_hub.utils import build_hf_headers

    about = get_hf_file_metadata(hf_hub_url(repository, name))
    home = Path(constants.HF_HUB_CACHE, repo_folder_name(repo_id=repository, repo_type="model"))
    if not re.fullmatch("[0-9a-f]{64}", about.etag or "") or (blob := home / f"blobs/{about.etag}").exists():
        return None
    if isinstance(try_to_load_from_cache(repository, name, revision=about.commit_hash), str):
        return None
    blob.parent.mkdir(parents=True, exist_ok=True)
    url, part = hf_hub_url(repository, name, revision=about.commit_hash), blob.with_suffix(".incomplete")
    with FileLock(home.parent / ".locks" / home.name / f"{blob.name}.lock"):  # the client's own
        if blob.exists():
            return None
        with part.open("ab") as file:
            known = {"expected_size": about.size, "displayed_filename": name}
            if about.size is None or file.tell() < about.size:
                http_get(url, file, resume_size=file.tell(), headers=build_hf_headers(), **known)  # type: ignore[arg-type]
        if sha256(part) != blob.name:
            part.unlink()
            raise OSError(f"{name} arrived damaged")
        part.replace(blob)
    return blob
