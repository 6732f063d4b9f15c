"""Options that say how a job runs. None of them changes a pixel."""

from typing import Any

from pydantic import ByteSize

from specflow.options import Options, option


class LocalResources(Options):
    """Cores, memory and chunks."""

    workers: int | None = option(None, "Threads to use; by default one a core.", ge=1, le=1024)
    memory: ByteSize = option(
        "1GB", "Memory for pixels, such as 512MB.", metavar="SIZE", validate_default=True
    )
    chunk: int | None = option(
        None, "The side of a chunk; by default, chosen to fit the memory.", metavar="PIXELS", ge=1
    )


class Resources(LocalResources):
    """The same, on this machine or on a cluster."""

    scheduler: Any = option(
        None,
        "Run on a Dask cluster whose workers see the files or URLs; --memory is then for each.",
        metavar="tcp://HOST:PORT",
    )
