"""Files that take their names together or not at all, even if the process is killed.

Beside the files, a writer holds ID.lock, lists them in ID.plan, and writes each as a draft. It then describes the
drafts in ID.swap, sets every old file aside, and renames the drafts, so two results never show at once. Removing
ID.swap ends the work. Whoever finds a plan with a free lock undoes any swap and clears up.

A plan may have come with a folder from someone else, so it takes no file from another folder unless ID.also is there.
"""

import hashlib
import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from .errors import InputError, Setback

PREFIX = ".panoroam-"
PATIENCE = 0.05, 0.1, 0.2, 0.4, 0.8  # seconds between tries; on Windows, virus scanners hold new files for a moment
UNPLANNED = 60  # seconds after which a lock with no plan is not that of a writer who is just starting
BRIEFLY = 0.1  # seconds to wait for a claim, which `recover` may be clearing away
NO_LOCK = OSError, NotImplementedError  # it is held, or the file system has no locks


@dataclass(frozen=True)
class Drafts:
    stem: Path  # the folder and the ID
    paths: Sequence[Path]

    @classmethod
    @contextmanager
    def begin(cls, paths: Sequence[Path]) -> Iterator["Drafts"]:
        folder = paths[0].parent.resolve()
        drafts = cls(folder / f"{PREFIX}{uuid.uuid4().hex[:16]}", paths)
        names = [path.parent.resolve() / path.name for path in paths]
        # Relative where Windows allows, so that a copy of the folders does not speak of the originals.
        plan = [os.path.relpath(name, folder) if name.drive == folder.drive else str(name) for name in names]
        lock = FileLock(drafts._own(".lock"))
        try:
            with suppress(*NO_LOCK):
                lock.acquire()
            drafts._own(".plan").write_text(json.dumps(plan))
            yield drafts
        finally:
            with suppress(OSError, InputError):  # the plan then stays, for `recover`
                drafts._clear()
            lock.release()
            _remove(drafts._own(".lock"))

    def draft(self, index: int) -> Path:
        return self._beside(index, self.paths[index].suffix)

    def publish(self, count: int) -> None:
        """The first `count` paths get their drafts, and the others go."""
        if len(self.paths) == 1:
            return _rename(self.draft(0), self.paths[0], self.paths[0])
        there = [(index, path) for index, path in enumerate(self.paths) if os.path.lexists(path)]
        old = [index for index, path in there if index >= count or not path.is_dir()]  # no file replaces a folder
        for index in (index for index in old if index < count):
            with self.draft(index).open("r+b") as file:  # or a power cut could take both the old file and the new
                os.fsync(file.fileno())
        for mark in self._marks(count):
            if not mark.with_suffix(".plan").exists():
                mark.touch()
        self._own(".swap").write_text(json.dumps([_stamp(self.draft(index)) for index in range(count)]))
        for index in old:
            _rename(self.paths[index], self._beside(index, "~"), self.paths[index])
        for index in range(count):
            _rename(self.draft(index), self.paths[index], self.paths[index])
        self._own(".swap").unlink()

    def _undo(self) -> None:
        """A file that anyone else has written or changed is left as it is, whatever the plan says."""
        for index, (path, stamp) in enumerate(zip(self.paths, _listed(self._own(".swap")), strict=False)):
            ours = any(path.with_name(self.stem.name + suffix).exists() for suffix in (".plan", ".also"))
            if ours and not self.draft(index).exists() and path.is_file() and _stamp(path) == stamp:
                _rename(path, self.draft(index), path)
        for index, path in enumerate(self.paths):
            if os.path.lexists(self._beside(index, "~")) and not os.path.lexists(path):
                _rename(self._beside(index, "~"), path, path)
        self._own(".swap").unlink()

    def _clear(self) -> None:
        if self._own(".swap").exists():
            self._undo()
        left = [file for index in range(len(self.paths)) for file in (self.draft(index), self._beside(index, "~"))]
        left += self._marks()
        if sum(map(_remove, left)) == len(left):
            self._own(".plan").unlink(missing_ok=True)

    def _marks(self, count: int | None = None) -> set[Path]:
        return {path.with_name(f"{self.stem.name}.also") for path in self.paths[:count]}

    def _own(self, suffix: str) -> Path:
        return self.stem.with_name(self.stem.name + suffix)

    def _beside(self, index: int, suffix: str) -> Path:
        return self.paths[index].with_name(f"{self.stem.name}-{index}{suffix}")


@contextmanager
def claim(path: Path) -> Iterator[None]:
    """Keep other runs from making this file. The system frees the lock when its process dies."""
    name = hashlib.sha256(os.fsencode(path.name.casefold())).hexdigest()[:16]
    lock = FileLock(file := path.parent / f"{PREFIX}{name}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if file.is_symlink():  # older releases of filelock empty whatever it leads to
            file.unlink()
        lock.acquire(BRIEFLY)
    except Timeout:
        raise Setback(path, "another run is making it", "Wait for that run to end, or choose another output") from None
    except NO_LOCK:  # a folder that cannot be written to is named by the checks that follow
        pass
    try:
        yield
    finally:
        if lock.is_locked:
            _remove(file)  # while it is ours, or it might be the next run's. On Windows, releasing removes it
            lock.release()


def recover(folder: Path) -> None:
    """Put back what killed writers had set aside, and remove their drafts."""
    left = folder.glob(f"{PREFIX}*") if folder.is_dir() else ()
    for stem in {file.with_suffix("") for file in left if file.suffix in (".plan", ".lock")}:
        plan, lock = (stem.with_name(stem.name + suffix) for suffix in (".plan", ".lock"))
        with suppress(*NO_LOCK):
            # Older releases of filelock empty whatever a link leads to.
            if not lock.is_symlink() and (plan.exists() or time.time() - lock.stat().st_mtime > UNPLANNED):
                with FileLock(lock, timeout=0):
                    with suppress(TypeError, ValueError):  # not a list of names
                        Drafts(stem, [folder / name for name in _listed(plan)])._clear()
                    _remove(lock)  # as in `claim`


def _listed(file: Path) -> list:
    """Empty if its writer was killed before finishing it, and so before acting on it."""
    try:
        return json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return []


def _stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def _rename(source: Path, target: Path, subject: Path) -> None:
    for pause in (*PATIENCE, None):
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if pause is None:
                cure = "Close any program that has it open, and run the same command again"
                raise Setback(subject, f"cannot be replaced ({error.strerror})", cure) from error
            time.sleep(pause)


def _remove(path: Path) -> bool:
    """Whether it is gone. Windows does not remove a file that is open."""
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
    return not os.path.lexists(path)
