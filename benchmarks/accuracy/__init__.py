"""Each module redoes a published table, or measures an accuracy that the docs quote."""
