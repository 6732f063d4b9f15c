"""Overlapping scenes, made to agree and joined into one image."""
