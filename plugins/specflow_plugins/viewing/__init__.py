"""Pictures of rasters: false colour, static tiles and a viewer."""
