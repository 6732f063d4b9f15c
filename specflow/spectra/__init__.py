"""Spectral tables, sensors, integration and CIE colour."""
