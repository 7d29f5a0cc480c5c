"""Counts multiply-adds by the convention of papers: only those of matrix products and convolutions."""

import math
from collections.abc import Callable
from typing import Any

import jax
from jax.extend import core


def count_multiply_adds(function: Callable[..., Any], *args: Any) -> int:
    """Counts the multiply-adds of `function(*args)` by tracing it.

    Platform-dependent code counts as its default branch. Conditional work is excluded: a `cond` counts as its
    cheapest branch, and a `while` loop as zero.
    """
    return _count_jaxpr(jax.make_jaxpr(function)(*args).jaxpr)


def _count_jaxpr(jaxpr: Any) -> int:
    return sum(map(_count_equation, jaxpr.eqns))


def _count_equation(equation: Any) -> int:
    primitive_name = equation.primitive.name
    params = equation.params
    if primitive_name == "dot_general":
        (contracted_axes, _), _ = params["dimension_numbers"]
        contracted_size = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted_axes)
        return equation.outvars[0].aval.size * contracted_size
    if primitive_name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        output_channel_count = kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        return equation.outvars[0].aval.size * kernel.size // output_channel_count
    if primitive_name == "while":  # a loop with a static trip count is traced as a scan
        return 0
    nested_counts = [_count_jaxpr(jaxpr) for jaxpr in core.jaxprs_in_params(params)]
    if primitive_name == "cond":
        return nested_counts[-1] if "branches_platforms" in params else min(nested_counts)
    return sum(nested_counts) * params.get("length", 1)
