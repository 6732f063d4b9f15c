"""Runs tasks on a `dask.distributed` cluster whose workers share the files."""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from specflow.engine.runners import Runner
from specflow.engine.settings import Resources
from specflow.errors import OptionError, PluginError, SpecflowError, UsageError
from specflow.remote import latest

T = TypeVar("T")
R = TypeVar("R")

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@dataclass(kw_only=True)
class Cluster(Runner):
    """Its `resources` have the threads of one worker process."""

    client: Any
    machines: int

    def run(
        self,
        work: Callable[[T], R],
        items: Iterable[T],
        consume: Callable[[R], object],
        workers: int,
    ) -> None:
        import cloudpickle
        from distributed import KilledWorker

        try:
            payload = cloudpickle.dumps(work)
        except (TypeError, pickle.PicklingError) as error:
            raise PluginError(f"a source or a stage cannot be sent to workers: {error}") from error
        # A task and not scattered data, so that it can be made again when a worker dies.
        job = self.client.submit(cloudpickle.loads, payload, pure=False)
        ahead = self.machines * (2 * workers if workers == self.resources.workers else workers)
        pending: deque[Any] = deque()
        try:
            for position, item in enumerate(items):
                if len(pending) == ahead:
                    consume(pending.popleft().result())
                pending.append(self.client.submit(_call, job, item, pure=False, priority=-position))
            while pending:
                consume(pending.popleft().result())
        except KilledWorker as error:
            raise SpecflowError(
                "several workers died on the same chunk; lower --memory, or give them more"
            ) from error
        finally:
            self.client.cancel(list(pending))

    def check_shared(self, paths: Iterable[Path]) -> None:
        listed = [path.absolute() for path in paths]
        for worker, unseen in self.client.run(_unseen, listed[:2] + listed[2:][-1:]).items():
            if unseen:
                raise UsageError(
                    f"the worker {worker} cannot see {unseen[0]}; "
                    "inputs and the output must be on storage that all share, under one name"
                )


async def _unseen(paths: list[Path]) -> list[str]:
    """On threads, since a worker that waits for a slow store in its own loop seems dead."""
    import asyncio

    found = await asyncio.gather(*(asyncio.to_thread(latest(path).exists) for path in paths))
    return [str(path) for path, exists in zip(paths, found, strict=True) if not exists]


def make_way() -> None:
    """On a cluster's worker, let the next task begin, since this one now only waits."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # This thread is not a worker's.
            distributed.secede()


def _call(work: Callable[[T], R], item: T) -> R:
    return work(item)


@contextmanager
def _connect(resources: Resources, progress: bool) -> Iterator[Cluster]:
    """The cluster at an address, or behind a `Client`, once its workers are known to match."""
    try:
        from distributed import Client
        from distributed.deploy.cluster import Cluster as Deployment
    except ImportError as error:
        raise OptionError("--scheduler needs `pip install distributed`") from error

    with ExitStack() as stack:
        client = scheduler = resources.scheduler
        if not isinstance(scheduler, Client):
            if not isinstance(scheduler, Deployment) and "://" not in str(scheduler):
                raise OptionError(f"--scheduler must be like tcp://HOST:PORT, not {scheduler!r}")
            try:
                client = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
            except (OSError, ValueError) as error:
                raise OptionError(f"no Dask scheduler answers at {scheduler}: {error}") from error
            stack.enter_context(client)
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise UsageError("the Dask scheduler has no workers; start some") from error
        _check_packages(client)
        threads = client.nthreads()
        each = resources.model_copy(update={"workers": max(threads.values())})
        yield Cluster(each, progress, client=client, machines=len(threads))


def _check_packages(client: Any) -> None:
    # Nested, so that it travels as code: a worker that lacks specflow could not import it.
    def inventory() -> dict[str, str]:
        import sys
        from importlib.metadata import entry_points

        packages = filter(None, (entry.dist for entry in entry_points(group="specflow")))
        python = ".".join(map(str, sys.version_info[:2]))
        return {"Python": python} | {package.name: package.version for package in packages}

    ours = inventory()
    problems = [
        f"  {worker} has {f'{name} {theirs[name]}' if name in theirs else f'no {name}'}, "
        f"and here it is {version}"
        for worker, theirs in client.run(inventory).items()
        for name, version in ours.items()
        if theirs.get(name) != version
    ]
    if problems:
        heading = "the workers' plugins differ from this machine's; install the same on all"
        raise UsageError("\n".join([heading, *problems[:10]]))


@contextmanager
def runner_for(resources: Resources, *, progress: bool = False) -> Iterator[Runner]:
    """The runner that the user asked for."""
    if resources.scheduler in (None, "threads"):
        yield Runner(resources, progress)
        return
    with _connect(resources, progress) as cluster:
        yield cluster
