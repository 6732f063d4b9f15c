"""The figures by which the errors of many samples are reported."""

import numpy as np

from specflow.arrays import Array


def summarise(errors: Array) -> dict[str, float]:
    mean, p90, most = errors.mean(), np.percentile(errors, 90), errors.max()
    return {"mean": float(mean), "p90": float(p90), "max": float(most)}
