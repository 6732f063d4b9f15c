"""Multiple kernel learning, sparse representation and kernel features (Xie, Li and Chai 2015)."""

import specflow as sf
from specflow_plugins.classify.multikernel.extractors import Kda, Kpca
from specflow_plugins.classify.multikernel.ksrc import Ksrc
from specflow_plugins.classify.multikernel.mkl import Mkl

ESTIMATORS: list[type[sf.Estimator]] = [Mkl, Ksrc, Kpca, Kda]
