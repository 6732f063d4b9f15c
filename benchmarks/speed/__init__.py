"""Each module has `compare(folder, size)`, which yields timings beside peers."""
