"""Stages that choose, move or blend pixels and bands."""
