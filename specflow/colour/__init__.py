"""Colour errors, and the limits that museums hold them to."""
