import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from intrigue.core.chunks import fill_rows, mean_gradient, permutation

fill = jax.jit(lambda wanted: fill_rows(jnp.full(11, -1), wanted, lambda rows: 10 * rows, chunk=4))


@given(st.lists(st.booleans(), min_size=11, max_size=11))
def test_exactly_the_wanted_rows_are_filled(wanted):
    assert fill(jnp.array(wanted)).tolist() == [10 * row if flag else -1 for row, flag in enumerate(wanted)]


@pytest.mark.parametrize(("shape", "chunk"), [((24,), 5), ((3, 8), 6), ((12, 2), 4)])
def test_a_gradient_in_slices_equals_the_whole(shape, chunk):
    def loss(weight, rows):
        error = jnp.sin(weight * rows).mean()
        return error, error

    rows = jnp.arange(24).reshape(shape)
    np.testing.assert_allclose(
        mean_gradient(loss, 0.3, rows, chunk), jax.grad(loss, has_aux=True)(0.3, rows), rtol=1e-4
    )


def test_permutations_are_complete_and_even():
    orders = np.asarray(jax.vmap(lambda key: permutation(key, 5))(jax.random.split(jax.random.key(0), 5000)))
    assert (np.sort(orders) == np.arange(5)).all()
    assert np.abs((orders[..., None] == np.arange(5)).mean(0) - 0.2).max() < 0.03
