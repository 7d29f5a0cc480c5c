"""Type aliases for modules that must not import JAX."""

from typing import Any, TypeAlias

AnyArray: TypeAlias = Any
"""A NumPy or a JAX array. Functions on these compute with the library that their argument comes from."""

Params: TypeAlias = dict[str, Any]
"""A nested dictionary of weights, as in Flax's `params` collection."""
