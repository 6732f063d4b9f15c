"""The command contract, and the core's own commands."""
