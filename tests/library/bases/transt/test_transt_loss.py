"""TransT's label assignment."""

import jax.numpy as jnp
import numpy as np
import pytest

from mmft_jax.bases.transt.losses import make_positive_mask


@pytest.mark.parametrize(
    ("box", "rows", "columns"),
    [
        pytest.param((0.2, 0.3, 0.4, 0.25), [3, 4], [2, 3, 4], id="inside the crop"),
        pytest.param((-0.2, -0.1, 0.4, 0.2), [0], [0, 1], id="over the top-left corner"),
        pytest.param((0.51, 0.51, 0.01, 0.01), [5], [5], id="between tokens"),
        pytest.param((0, 0, 0, 0), [], [], id="empty"),
    ],
)
def test_positive_mask_selects_tokens_inside_box(box, rows, columns):
    expected = np.zeros((8, 8), bool)
    expected[np.ix_(rows, columns)] = True
    np.testing.assert_array_equal(make_positive_mask(jnp.array(box), grid_size=8).reshape(8, 8), expected)
