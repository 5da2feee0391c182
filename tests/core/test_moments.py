import os
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import trees_equal

from intrigue.core.moments import Moments


@given(st.lists(st.tuples(st.floats(-1e3, 1e3, width=32), st.booleans()), min_size=12, max_size=12))
def test_batches_add_up_to_the_moments_of_the_kept_rows(rows):
    values, mask = map(np.array, zip(*rows, strict=True))
    mask[5] = True
    moments = Moments.empty()
    for part in np.split(np.arange(12), 3):
        moments = moments.update(jnp.asarray(values[part]), jnp.asarray(mask[part]))
    assert moments.mean == pytest.approx(values[mask].mean(), abs=1e-3)
    assert moments.variance == pytest.approx(values[mask].var(), rel=1e-4, abs=1e-3)


def test_a_small_spread_survives_a_large_mean():
    values = 1e4 + np.random.default_rng(0).normal(size=(50, 200)).astype(np.float32)
    moments = Moments.empty()
    for batch in values:
        moments = moments.update(jnp.asarray(batch))
    assert moments.variance == pytest.approx(values.astype(float).var(), rel=1e-2)


@pytest.mark.parametrize("count", [1, 7])
def test_a_constant_feature_standardises_to_zero(count):
    rows = jnp.full((count, 2), 1e4 + 0.1)
    moments = Moments.empty((2,)).update(rows).update(rows)
    assert moments.standardize(rows, 5).tolist() == [[0, 0]] * count
    assert moments.standardize(rows + 1, 5).tolist() == [[5, 5]] * count


def test_a_batch_with_every_row_masked_changes_nothing():
    for moments in Moments.empty(), Moments.empty().update(jnp.array([1.0, 4.0])):
        assert trees_equal(moments.update(jnp.array([jnp.nan, 9.0]), jnp.zeros(2, bool)), moments)


def test_every_device_holds_the_moments_of_all_shards():
    script = """
import jax, numpy as np
from intrigue.core.moments import Moments
mesh = jax.sharding.Mesh(np.array(jax.devices()), "copies")
rows = jax.device_put(np.array([0., 0, 2, 2]), jax.NamedSharding(mesh, jax.P("copies")))
moments = jax.jit(lambda rows: Moments.empty().update(rows))(rows)
print([float(shard.data) for array in moments[:2] for shard in array.addressable_shards])
"""
    devices = {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    assert subprocess.check_output([sys.executable, "-c", script], env=devices, text=True) == "[1.0, 1.0, 1.0, 1.0]\n"
