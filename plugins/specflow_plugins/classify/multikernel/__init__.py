"""Multiple kernel learning, sparse representation and kernel features."""

import specflow as sf

ESTIMATORS: list[type[sf.Estimator]] = []
