"""Makes SIGTERM and SIGHUP end a job as Ctrl-C does, so that it keeps its work and cleans up."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]
_STDERR = 2


@contextmanager
def signals_as_interrupts() -> Iterator[None]:
    """Raise `KeyboardInterrupt` on these signals, unless they are handled or ignored (`nohup`)."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [each for each in _SIGNALS if is_main and signal.getsignal(each) == signal.SIG_DFL]

    def interrupt(number: int, frame: object) -> None:
        # A closing terminal sends its signal twice, and the second must not stop the cleaning up.
        for each in taken:
            signal.signal(each, signal.SIG_IGN)
        try:
            os.write(_STDERR, b"")
        except OSError:  # the terminal is gone, and showing progress on it would fail
            os.dup2(os.open(os.devnull, os.O_WRONLY), _STDERR)
        raise KeyboardInterrupt

    for each in taken:
        signal.signal(each, interrupt)
    try:
        yield
    finally:
        for each in taken:
            signal.signal(each, signal.SIG_DFL)
