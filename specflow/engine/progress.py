"""Progress on stderr: a bar on a terminal, and an occasional line in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from specflow.raster.window import Window
from specflow.threads import for_each_in_order
from specflow.units import format_seconds
from specflow.work_shares import counting, is_counted

T = TypeVar("T")

_LOG_INTERVAL = 10.0
_TICK = 0.25


@contextmanager
def progress_meter(
    label: str, total: float | None, *, shown: bool, done: int = 0, in_pixels: bool = True
) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each count of finished pixels, or of other work."""
    if not shown:
        yield lambda amount: None
        return
    started = logged = time.monotonic()
    finished: float = done

    def status(amount: float) -> str:
        nonlocal finished
        finished += amount
        elapsed = max(time.monotonic() - started, 1e-6)
        rate = (finished - done) / elapsed
        left = f", {format_seconds(max(total - finished, 0) / rate)} left" if total and rate else ""
        pace = f"{rate / 1e6:.3g} Mpx/s" if in_pixels else f"{format_seconds(elapsed)} so far"
        return pace + left

    def log(amount: float) -> None:
        nonlocal logged
        text = status(amount)
        if time.monotonic() - logged > _LOG_INTERVAL:
            logged = time.monotonic()
            share = f"{finished / total:.0%}, " if total else ""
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
        yield lambda amount: bar.update(task, advance=amount, status=status(amount))


def for_each_window(
    work: Callable[[Window], T],
    windows: Sequence[Window],
    consume: Callable[[T], object],
    workers: int,
    title: str = "",
) -> None:
    """Run `work` on threads, and `consume` on its results in order. A `title` shows progress."""
    with progress_meter(title, sum(each.pixels for each in windows), shown=bool(title)) as advance:
        remaining = iter(windows)

        def finish(result: T) -> None:
            consume(result)
            advance(next(remaining).pixels)

        for_each_in_order(work, windows, finish, workers=workers, ahead=2 * workers)


@contextmanager
def share_meter(label: str, *, shown: bool) -> Iterator[None]:
    """Show the progress of a block whose parts declare their shares, as with `progress_share`."""
    if not shown or is_counted():
        yield
        return
    lock, ended = threading.Lock(), threading.Event()
    with progress_meter(label, 1, shown=True, in_pixels=False) as advance:

        def report(share: float) -> None:
            with lock:
                advance(share)

        def tick() -> None:
            # A part may take minutes, and the clock must not stand still meanwhile.
            while not ended.wait(_TICK):
                report(0)

        (ticker := threading.Thread(target=tick, daemon=True)).start()
        try:
            with counting(1, report):
                yield
        finally:
            ended.set()
            ticker.join()
