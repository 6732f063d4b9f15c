"""Samples from images and tables, by each kind of truth."""
