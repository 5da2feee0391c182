import jax
import numpy as np
import pytest

from intrigue.nets.convolution import convolve, stock_convolve


@pytest.mark.parametrize(
    ("height", "width", "size", "stride"),
    [(84, 84, 8, 4), (20, 20, 4, 2), (9, 9, 3, 1), (15, 10, 4, 2), (12, 14, 3, 2), (11, 9, 2, 3), (3, 3, 3, 1)],
)
def test_outputs_and_gradients_match_the_stock_convolution(height, width, size, stride):
    random = np.random.default_rng(0)
    images, kernel = random.normal(size=(2, height, width, 3)), random.normal(size=(size, size, 3, 5))

    def results(convolution):
        output, pull_back = jax.vjp(lambda images, kernel: convolution(images, kernel, stride), images, kernel)
        return convolution(images, kernel, stride), output, *pull_back(jax.numpy.sin(output))

    with jax.default_matmul_precision("highest"):
        both = jax.jit(lambda: (results(convolve), results(stock_convolve)))()
    for ours, stock in zip(*both, strict=True):
        np.testing.assert_allclose(ours, stock, rtol=1e-3, atol=2e-3)
