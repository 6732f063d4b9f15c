"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from specflow.units import format_seconds

_LOG_INTERVAL = 10.0


@contextmanager
def progress_meter(
    label: str, total: int | None, *, shown: bool, done: int = 0
) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with each count of finished pixels."""
    if not shown:
        yield lambda pixels: None
        return
    started = logged = time.monotonic()
    before = done

    def status(pixels: int) -> str:
        nonlocal done
        done += pixels
        rate = (done - before) / max(time.monotonic() - started, 1e-6)
        left = f", {format_seconds((total - done) / rate)} left" if total and rate else ""
        return f"{rate / 1e6:.3g} Mpx/s{left}"

    def log(pixels: int) -> None:
        nonlocal logged
        text = status(pixels)
        if time.monotonic() - logged > _LOG_INTERVAL:
            logged = time.monotonic()
            share = f"{done / total:.0%}, " if total else ""
            print(f"{label}: {share}{text}", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield log
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}"),
        console=Console(stderr=True),
        transient=True,
    ) as bar:
        task = bar.add_task(label, total=total, completed=done, status="")
        yield lambda pixels: bar.update(task, advance=pixels, status=status(pixels))
