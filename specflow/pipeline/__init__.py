"""The stage contract, chains of planned stages, and pipeline files."""
