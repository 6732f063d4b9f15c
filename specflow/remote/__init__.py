"""Files on web servers and in object storage, as paths."""

from specflow.remote.paths import RemotePath, as_path, is_url, latest
from specflow.remote.stores import concurrently

__all__ = ["RemotePath", "as_path", "concurrently", "is_url", "latest"]
