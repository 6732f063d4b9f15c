"""Outputs to object storage, which can neither append to an object nor rename a folder.

The journal, and any file that chunks share, are staged on this machine. Chunks that are files of
their own go from the workers to `OUTPUT.partial/` in the store, and are copied into place there.
"""

import operator
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from specflow.engine.journal import Journal
from specflow.engine.staging import Staging
from specflow.engine.writer import Piece, Placed, Sink, Writer
from specflow.errors import OptionError, OutputExistsError, WriteError
from specflow.identity import digest
from specflow.remote import RemotePath, concurrently, latest
from specflow.whole_files import check_object, refuse_inputs

_OWN_NAME = re.compile(r"specflow-[0-9a-f]{16}/.*")
_PUBLISHING = "specflow-publishing"


def upload(folder: RemotePath, pieces: Sequence[tuple[Piece, int]]) -> list[Placed]:
    """Store a chunk's pieces, with their checksums. Those of one file must follow each other."""
    placed = []
    for file, of_file in groupby(pieces, key=lambda each: each[0].file):
        data = bytearray()
        for piece, checksum in of_file:
            placed.append(Placed(file, len(data), len(piece.data), checksum, piece.note))
            data += piece.data
        (folder / file).stored.put(bytes(data))
    return placed


def local_stand_in(url: Path) -> Path:
    """The place on this machine for what an unfinished job knows of a URL."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "specflow"
    return cache / f"{digest(str(url))[:16]}-{url.name}"


class FileUpload(Staging):
    """An output that is made on this machine, and uploaded when it is whole."""

    def __init__(self, url: RemotePath, sink: Sink) -> None:
        super().__init__(local_stand_in(url), sink)
        self.target = self.url = url

    @property
    def kept_in(self) -> str:
        return str(self.root)

    def check(self, writer: Writer, inputs: Iterable[Path], *, overwrite: bool) -> None:
        if not writer.writes_urls:
            raise OptionError(f"{writer.name} is not written to a URL; end it in .zarr or .tif")
        refuse_inputs(self.url, inputs)
        paths = map(self.url.with_name, reversed(self._names))
        checks = [partial(check_object, path, overwrite=overwrite) for path in paths]
        if not self.url.stored.is_on_web:
            checks.append(partial(self._check_folder, writer, overwrite))
        concurrently(operator.call, checks)

    def _check_folder(self, writer: Writer, overwrite: bool) -> None:
        """A file can stand beside a folder of the same name."""

    def publish(self, built: Path | None = None) -> None:
        self._whole.touch()
        made = [name for name in self._names if (self.folder / name).exists()]
        present = concurrently(lambda n: self.url.with_name(n).stored.version(), self._names)
        for name in made:
            self.url.with_name(name).stored.put(self.folder / name)
        stale = [n for n, old in zip(self._names, present, strict=True) if old and n not in made]
        self.url.parent.stored.delete(stale)
        self._job.unlink()


class FolderUpload(FileUpload):
    """An output whose chunks the workers upload. What describes them goes last."""

    def __init__(self, url: RemotePath, sink: Sink) -> None:
        super().__init__(url, sink)
        self._partial = url.with_name(f"{url.name}.partial")

    @property
    def kept_in(self) -> str:
        return f"{self._partial}, with their journal in {self.root}"

    def _check_folder(self, writer: Writer, overwrite: bool) -> None:
        if not self.url.stored.names():
            return
        # It is there while an output of ours is half in place, and names the job.
        marker = (self._partial / _PUBLISHING).stored.version()
        if not (overwrite or (marker and self.holds(marker.start.decode()))):
            raise OutputExistsError(f"{self.url} exists; pass --overwrite to replace it")
        if not (marker or writer.recognises(latest(self.url))):
            raise OutputExistsError(
                f"{self.url} is not an earlier {writer.name} output, or holds more than that, so "
                "--overwrite will not replace it; remove it yourself or name another output"
            )

    def check_space(self, chunks_left: float) -> None:
        """A store has no known limit."""

    def is_whole(self, fingerprint: str) -> bool:
        return False  # The uploaded chunks are always looked for again.

    def begin(self, fingerprint: str) -> None:
        if not self.holds(fingerprint):
            self._delete_staged()
        super().begin(fingerprint)
        self._whole.unlink(missing_ok=True)
        self._staged = self._partial / f"specflow-{digest(fingerprint)[:16]}"
        self.chunk_folder = self._journal.folder = self._staged
        (self._staged / "job").stored.put(fingerprint.encode())  # The workers look for it.

    def new_journal(self) -> Journal:
        self._journal = _UploadJournal(self.journal, self.folder, self.sink)
        return self._journal

    def publish(self, built: Path | None = None) -> None:
        journal, parent = self._journal, self.url.parent
        _, present = concurrently(operator.call, [journal.look, self.url.stored.listing])
        placed = [each for chunk in journal for each in journal[chunk]]
        if not all(map(journal.is_intact, placed)):
            raise WriteError(f"finished chunks have gone from {self._partial}")
        chunks = {each.file for each in placed}
        (self._partial / _PUBLISHING).stored.put(self._job.read_bytes())
        old = (f"{self.url.name}/{name}" for name in present or ())
        parent.stored.delete(sorted(set(old) - chunks, key=_depth))
        concurrently(lambda n: (self._staged / n).stored.copy_to((parent / n).stored), chunks)
        files = filter(Path.is_file, self.folder.rglob("*"))
        names = sorted((file.relative_to(self.folder).as_posix() for file in files), key=_depth)
        for _, alike in groupby(reversed(names), key=_depth):
            concurrently(lambda name: (parent / name).stored.put(self.folder / name), alike)
        self._delete_staged(_PUBLISHING)
        self._job.unlink()

    def _delete_staged(self, *others: str) -> None:
        own = filter(_OWN_NAME.fullmatch, self._partial.stored.listing())
        self._partial.stored.delete([*others, *own])


def _depth(name: str) -> int:
    return name.count("/")


class _UploadJournal(Journal):
    """An upload is whole or absent, so a chunk counts as sound if the store lists it."""

    def look(self) -> None:
        assert isinstance(self.folder, RemotePath)
        self._listed = self.folder.stored.listing()

    def recover(self, workers: int) -> None:
        if self.path.exists():
            self.look()
        super().recover(workers)

    def is_intact(self, placed: Placed) -> bool:
        size, _ = self._listed.get(placed.file, (-1, ""))
        return size >= placed.offset + placed.length

    def _trim_files(self, ends: Mapping[str, int]) -> None:
        """What no entry names is uploaded again, and never published."""


def staging_for(target: Path, sink: Sink) -> Staging:
    if not isinstance(target, RemotePath):
        return Staging(target, sink)
    return (FileUpload if sink.shares_files else FolderUpload)(target, sink)
