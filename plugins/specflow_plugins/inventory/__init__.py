"""Forest inventory: crowns, stand tables and the assessment of maps."""
