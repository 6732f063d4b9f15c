"""Chunk plans, execution on Dask, the journal and publishing."""

from specflow.engine.chunking import plan_chunks
from specflow.engine.outcome import RunResult
from specflow.engine.progress import for_each_window
from specflow.engine.settings import LocalResources, Resources
from specflow.engine.writer import Chunk, Piece, Placed, pyramid_levels
from specflow.engine.writing import WriteOptions
from specflow.threads import one_blas_thread, parallel_map
from specflow.whole_files import check_target, ends_of, saving
from specflow.work_shares import progress_share

__all__ = [
    "Chunk",
    "LocalResources",
    "Piece",
    "Placed",
    "Resources",
    "RunResult",
    "WriteOptions",
    "check_target",
    "ends_of",
    "for_each_window",
    "one_blas_thread",
    "parallel_map",
    "plan_chunks",
    "progress_share",
    "pyramid_levels",
    "saving",
]
