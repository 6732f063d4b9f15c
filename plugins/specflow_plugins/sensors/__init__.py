"""Known sensors, and commands that estimate, simulate and design them."""
