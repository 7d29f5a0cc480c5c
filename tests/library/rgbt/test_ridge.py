"""Ridge regression, compared with a direct solution."""

import jax.numpy as jnp
import numpy as np
import pytest
from layer_reference import assert_close

from mmft_jax.rgbt.ridge import fit_ridge


@pytest.mark.parametrize(("row_count", "feature_count"), [(40, 6), (10, 30)])
def test_fit_ridge_solves_normal_equations(row_count, feature_count):
    rng = np.random.default_rng(3)
    x = rng.normal(2, 1, (row_count, feature_count))
    y = rng.normal(1, 1, (row_count, 2))
    sample_weights = rng.uniform(0.5, 2, row_count)
    design = np.column_stack([x, np.ones(row_count)])
    penalty = np.diag([3.0] * feature_count + [0])
    expected = np.linalg.solve(design.T * sample_weights @ design + penalty, design.T * sample_weights @ y)
    model = fit_ridge(jnp.asarray(x), jnp.asarray(y), jnp.asarray(sample_weights), alpha=3.0)
    assert_close(np.vstack([model.kernel, model.bias]), expected, atol=2e-3)
