"""The built-in kernels and kernel-ridge pass the checks that plugins' own must."""

import pytest

from specflow.testing import check_estimator, check_kernel
from specflow_plugins.kernels.functions import KERNELS
from specflow_plugins.reflectance.kernel_ridge import KernelRidge


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_kernels(kernel):
    check_kernel(kernel)


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "gaussian", "logit": True}, {"kernel": "tps", "relative": True, "centres": 40}],
    ids=str,
)
def test_kernel_ridge(options):
    check_estimator(KernelRidge(**options))
