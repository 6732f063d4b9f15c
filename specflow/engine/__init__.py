"""Chunk plans, execution on Dask, the journal and publishing."""
