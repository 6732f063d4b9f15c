"""The release number, read by the build and recorded in every model and output."""

__version__ = "0.2.0"
