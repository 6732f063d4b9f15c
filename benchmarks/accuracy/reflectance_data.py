"""Measured spectra and cameras, and the responses simulated from them."""

import json
import re

import numpy as np

import specflow as sf


def munsell(folder, wavelengths):
    """The 1269 matte Munsell chips (University of Eastern Finland)."""
    return _columns(np.loadtxt(folder / "spectra/Munsell1269.dat", delimiter=","), wavelengths)


def colorchecker_sg(folder, wavelengths):
    """The 140 patches, as measured at RIT."""
    path = folder / "charts/CCSG_Reflectance_Data.csv"
    return _columns(np.loadtxt(path, delimiter=",", skiprows=1), wavelengths)


def paints(folder, wavelengths):
    """485 artists' paints (Okumura, RIT)."""
    text = (folder / "spectra/artist_paints.spd").read_text(encoding="utf-8")
    pairs = np.array(re.findall(r"^ +(\d+) (\S+)$", text, re.MULTILINE), float).reshape(485, -1, 2)
    return sf.SpectralTable(pairs[0, :, 0], pairs[..., 1]).at(wavelengths).values


def pantone(folder, part):
    """Measured responses of a 16-channel camera, and spectra at 400-700 nm by 10 (Yao et al.)."""
    return [np.loadtxt(folder / f"paired/pantone_{kind}_{part}.txt") for kind in ("resp", "refl")]


def textile(folder, name):
    """Dyed `cotton` or `poly`ester, measured as the Pantone colours were."""
    responses = np.loadtxt(folder / f"paired/{name}_resp.txt", delimiter=",")
    return responses, np.loadtxt(folder / f"paired/{name}.txt")


def agfa(folder):
    """The 289 patches of a photographic IT8.7/2, at 400-700 nm by 10 (UEF)."""
    from scipy.io import loadmat

    return loadmat(folder / "spectra/agfait872.mat")["agfa"].T / 100


def _columns(table, wavelengths):
    return sf.SpectralTable(table[:, 0], table[:, 1:].T).at(wavelengths).values


def camera(folder, name, lights, wavelengths):
    """The matrix from a spectrum to a camera's three channels under each light; white gives 1."""
    text = (folder / f"sensors/rawtoaces/{name}_380_780_5.json").read_text(encoding="utf-8")
    curves = json.loads(text)["spectral_data"]["data"]["main"]
    table = sf.SpectralTable([float(nm) for nm in curves], np.transpose(list(curves.values())))
    powers = [sf.load_light(light).at(wavelengths).values for light in lights]
    weights = np.vstack([table.at(wavelengths).values * power for power in powers])
    return weights / weights.sum(axis=1, keepdims=True)


def responses(spectra, weights, snr, rng):
    """Simulated responses, with noise in proportion to each at `snr` dB."""
    clean = spectra @ weights.T
    return clean * (1 + 10 ** (-snr / 20) * rng.standard_normal(clean.shape))
