"""The folder beside an output in which it is built, and the moves that publish it."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from specflow.engine.journal import Journal
from specflow.engine.writer import Sink, Writer
from specflow.errors import OutputExistsError, UsageError, WriteError, notify
from specflow.units import format_bytes
from specflow.whole_files import flush, make_folder, not_ours, refuse_inputs, require_writable

_OWN_NAMES = {"lock", "job", "journal", "journal.new", "whole", "new", "old", "passes"}
_SIDECARS = (".aux.xml", ".ovr", ".msk")
_WORLD_FILES = (".tfw", ".pgw", ".wld", ".prj")
_BEST_COMPRESSION = 100


class Staging:
    """`OUTPUT.partial`: the new files, their journal, and the lock that keeps a second run out."""

    def __init__(self, target: Path, sink: Sink) -> None:
        self.target = target
        self.sink = sink
        self.root = target.absolute().with_name(target.name + ".partial")
        self.folder = self.chunk_folder = self.root / "new"
        self.journal = self.root / "journal"
        self.passes = self.root / "passes"
        self._job = self.root / "job"
        self._whole = self.root / "whole"
        self._spared: set[str] = set()

    @property
    def kept_in(self) -> str:
        """Where the user finds the finished chunks."""
        return self.root.name

    def new_journal(self) -> Journal:
        return Journal(self.journal, self.folder, self.sink)

    @property
    def _names(self) -> list[str]:
        """The files that publishing replaces or removes, with the output itself last."""
        companions = [name for name in self.sink.companions if name not in self._spared]
        return [*companions, self.sink.name]

    def _world_files_of_others(self, writer: Writer) -> set[str]:
        """A world file is named by the stem alone, so `x.tfw` may belong to `x.tiff`."""
        suffixes = [case for suffix in writer.suffixes for case in (suffix, suffix.upper())]
        images = {path for path in map(self.target.with_suffix, suffixes) if path.exists()}
        if self.target in images and all(map(self.target.samefile, images)):
            return set()
        if self._whole.exists() and not images:  # publishing was cut short
            return set()
        names = {name for name in self.sink.companions if name.endswith(_WORLD_FILES)}
        present = {name for name in names if self.target.with_name(name).exists()}
        if present and self.sink.spec.transform is None:
            raise OutputExistsError(
                f"{self.target.with_name(min(present))} belongs to another image, and would give "
                f"{self.target} its place; name another output"
            )
        return present

    def check(self, writer: Writer, inputs: Iterable[Path], *, overwrite: bool) -> None:
        """Refuse to replace anything that must be kept."""
        sources = tuple(inputs)
        self._spared = self._world_files_of_others(writer)
        outputs = [self.target.with_name(name) for name in reversed(self._names)]
        for path in (*outputs, self.root):
            refuse_inputs(path, sources)
        if self.root.exists() and not (
            self.root.is_dir() and {path.name for path in self.root.iterdir()} <= _OWN_NAMES
        ):
            raise OutputExistsError(f"{self.root} is in the way and is not specflow's; move it")
        for path in filter(os.path.lexists, outputs):
            if not self._is_replaceable(path, writer):
                raise not_ours(path, f"{writer.name} output")
            if not overwrite:
                raise OutputExistsError(f"{path} exists; pass --overwrite to replace it")
        for path in outputs:
            require_writable(path)

    def _is_replaceable(self, path: Path, writer: Writer) -> bool:
        if path == self.target:
            return (path.is_file() and not path.stat().st_size) or writer.recognises(path)
        if path.is_dir() and not writer.recognises(path):
            return False
        # Data without the output's header is another's, unless publishing was cut short.
        return self.target.exists() or self._whole.exists() or path.name.endswith(_SIDECARS)

    def check_space(self, chunks_left: float) -> None:
        """Refuse a job that cannot fit. `chunks_left` is the share still to be written."""
        existing = next(folder for folder in self.root.parents if folder.exists())
        free, needed = shutil.disk_usage(existing).free, self.sink.size * chunks_left
        shortage = (
            f"{self.target} takes up to {format_bytes(needed)} and {format_bytes(free)} is free"
        )
        # Class maps shrink many times over; measured values seldom to less than a quarter.
        if needed / (_BEST_COMPRESSION if self.sink.spec.classes else 4) > free:
            raise WriteError(f"{shortage}; make room, or write elsewhere")
        if needed > free:
            notify(f"{shortage}; if compression does not save enough, make room and run again")

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder. It is removed afterwards unless it has work worth resuming."""
        from filelock import FileLock, Timeout

        make_folder(self.root)
        lock = FileLock(self.root / "lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise UsageError(f"another run is writing {self.target}; wait for it to end") from None
        try:
            yield
        finally:
            keep = self.has_work
            if not keep:
                self._clear()
                with contextlib.suppress(OSError):  # Windows cannot remove a held lock
                    (self.root / "lock").unlink()
            lock.release()
            if not keep:
                with contextlib.suppress(OSError):  # the next run may have moved in already
                    self.root.rmdir()

    @property
    def has_work(self) -> bool:
        return self._job.exists() and self.journal.exists() and self.journal.stat().st_size > 0

    def holds(self, fingerprint: str) -> bool:
        return self._job.exists() and self._job.read_bytes() == fingerprint.encode()

    def is_whole(self, fingerprint: str) -> bool:
        """Whether this very job was finished, and stopped while it was being published."""
        return self.holds(fingerprint) and self._whole.exists()

    def begin(self, fingerprint: str) -> None:
        """Keep the chunks of an earlier run only if it was the same job."""
        if not self.holds(fingerprint):
            if self.has_work:
                notify(
                    f"the inputs, options or code may have changed since {self.target} was begun; "
                    "starting again"
                )
            self._clear()
            self._job.write_bytes(fingerprint.encode())
        self.folder.mkdir(exist_ok=True)

    def publish(self, built: Path | None = None) -> None:
        """Move the new files into place. If it is interrupted, calling it again completes it.

        `built` is the output itself, if it was not made in this folder.
        """
        new = {name: self.folder / name for name in self._names}
        if built:
            new[self.sink.name] = built
        if not self._whole.exists():
            if self.target.exists():
                flush(built or self.folder)
            self._whole.touch()
        if new[self.sink.name].exists():  # it moves last, so otherwise everything has moved
            self._move_old_aside()
            for name, path in new.items():
                if path.exists():
                    path.replace(self.target.with_name(name))
        self._job.unlink()

    def _move_old_aside(self) -> None:
        """Clear the way, unless the old output is a single file, which one move replaces."""
        old = self.root / "old"
        present = [name for name in self._names if os.path.lexists(self.target.with_name(name))]
        if present != [self.sink.name] or self.target.is_dir():
            old.mkdir(exist_ok=True)
        # Without this marker, a second attempt would take the new companions for old ones.
        if old.exists() and not (done := old / ".emptied").exists():
            for name in reversed(present):
                self.target.with_name(name).replace(old / name)
            done.touch()

    def _clear(self) -> None:
        # The job's name goes first, so that a half-cleared folder is never taken for that job.
        for name in ("job", "whole", "journal", "journal.new"):
            (self.root / name).unlink(missing_ok=True)
        for name in ("new", "old", "passes"):
            shutil.rmtree(self.root / name, ignore_errors=True)
