"""How much of a simulated strip's faults each correction leaves, in units of its noise."""

import numpy as np

import specflow as sf
from examples.line_scanner import SUNLIGHT, TARPS, simulate_strip


def calibrated(strip):
    raster = sf.from_array(strip.counts, capture="line")
    numbers = {"gain": strip.gain, "dark": strip.dark, "integration_time": strip.milliseconds}
    return raster.pipe("radiance", **numbers)


def levelled(raster, **options):
    return raster.pipe("dark-object", **options).pipe("cross-track")


def on_tarps(raster):
    tarps = {"at": list(TARPS), "reflectance": list(TARPS.values()), "radius": 2}
    return raster.pipe("empirical-line", **tarps).read()


def show(label, reflectance, strip):
    errors = np.sqrt(np.mean(((reflectance - strip.reflectance) / strip.noise) ** 2, axis=(1, 2)))
    print(f"| {label} |", " | ".join(f"{error:.2f}" for error in errors), "|")


if __name__ == "__main__":
    print("| Stages | Blue | Green | Red | NIR |\n|---|---|---|---|---|")
    strip = simulate_strip()
    raw, radiance = sf.from_array(strip.counts, capture="line"), calibrated(strip)
    show("`radiance`", radiance.read() / SUNLIGHT, strip)
    show("then `dark-object`, `cross-track`", levelled(radiance).read() / SUNLIGHT, strip)
    plain = levelled(radiance, percentile=0.01)
    show("the same with `--percentile 0.01`", plain.read() / SUNLIGHT, strip)
    show("the default, then `empirical-line`", on_tarps(levelled(radiance)), strip)
    show("the same without `radiance`", on_tarps(levelled(raw)), strip)
    show("the same with `destripe` in its place", on_tarps(levelled(raw.pipe("destripe"))), strip)
    for lines in (1024, 16384):
        strip = simulate_strip(lines, balanced=False)
        show(
            f"all four, random ground, {lines} lines", on_tarps(levelled(calibrated(strip))), strip
        )
