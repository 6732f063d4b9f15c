"""Colour masters and spectra of artworks."""
