"""Forests, partial least squares and other general estimators."""
