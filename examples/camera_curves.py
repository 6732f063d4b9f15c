"""Writes a ColorChecker's spectra and a Nikon D5100's measured curves, from colour-science."""

import numpy as np

import specflow as sf

colour = sf.colour_science()
nm = np.arange(400, 701, 5)

patches = colour.SDS_COLOURCHECKERS["babel_average"]
spectra = [np.interp(nm, patch.wavelengths, patch.values) for patch in patches.values()]
sf.write_spectra("chart.csv", sf.SpectralTable(nm, spectra, tuple(patches)))

camera = colour.MSDS_CAMERA_SENSITIVITIES["Nikon 5100 (NPL)"]
curves = sf.SpectralTable(camera.wavelengths, camera.values.T, ("red", "green", "blue"))
sf.write_spectra("nikon.csv", curves.at(nm))
