"""Deep Zoom tiles of a simulated picture, beside `vips dzsave` with the same tiles and threads."""

import os
import shutil

import imagecodecs
import numpy as np
import tifffile
from scipy import ndimage

from benchmarks.harness import THREADS, Timing, process, specflow

SIDES = {"smoke": 1024, "small": 5120, "large": 20480}


def picture(path, side, dtype, profile):
    rng = np.random.default_rng(0)
    texture = ndimage.gaussian_filter(rng.random((512, 512, 3)), (3, 3, 0), mode="wrap")
    tile = (0.5 + 4 * (texture - 0.5) + rng.normal(0, 0.01, texture.shape)).clip(0, 1)
    tile = (tile * np.iinfo(dtype).max).astype(dtype)
    tiles = (tile for _ in range((side // 512) ** 2))
    layout = {"shape": (side, side, 3), "dtype": dtype, "tile": (512, 512)}
    tifffile.imwrite(path, tiles, photometric="rgb", iccprofile=profile, bigtiff=True, **layout)


def compare(folder, size):
    if not shutil.which("vips"):
        raise FileNotFoundError("needs the program vips")
    side, threads = SIDES[size], f"--vips-concurrency={THREADS}"
    suffix = ".jpg[Q=85,strip]"
    cases = {"8-bit sRGB": (np.uint8, None)}
    cases["16-bit Adobe RGB"] = np.uint16, imagecodecs.cms_profile("adobergb")
    for number, (name, (dtype, profile)) in enumerate(cases.items()):
        picture(folder / "a.tif", side, dtype, profile)
        specflow("run a.tif -o warm.dzi --overwrite ! crop --rows :600 --columns :600", folder)
        os.sync()
        process("cat", "a.tif", cwd=folder)  # both then read from memory
        seconds, peak = specflow(f"run a.tif -o ours{number}.dzi --workers {THREADS}", folder)
        if profile:
            saved = f"theirs{number}.dz[tile-size=256,overlap=0,container=fs,suffix={suffix}]"
            words = "icc_transform", "a.tif", saved, "srgb", "--embedded", "--depth=8"
        else:
            words = (
                "dzsave",
                "a.tif",
                "theirs",
                "--tile-size=256",
                "--overlap=0",
                "--suffix",
                suffix,
            )
        peers = {"vips": process("vips", *words, threads, cwd=folder)[0]}
        job = f"Deep Zoom of {side**2 / 1e6:.0f} Mpx, {name}"
        yield Timing(job, seconds, peers, f"peak {peak / 1e6:.0f} MB")
