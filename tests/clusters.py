"""A `dask scheduler` and two `dask worker` processes on 127.0.0.1."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

from distributed import Client


@contextmanager
def local_cluster(folder):
    shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    shared += ["--scheduler-file", str(folder / "scheduler.json")]
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))

    def start(*words):
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *words, *shared],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": path},
            stderr=subprocess.DEVNULL,
        )
        stack.callback(process.wait)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start("scheduler", "--port", "0")
        workers = [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
        client = Client(scheduler_file=folder / "scheduler.json", set_as_default=False, timeout=120)
        stack.enter_context(client).wait_for_workers(2, timeout=120)
        yield SimpleNamespace(client=client, address=client.scheduler.address, workers=workers)
