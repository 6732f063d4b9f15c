"""Public names, to be merged into the package's list."""

__all__: list[str] = []
