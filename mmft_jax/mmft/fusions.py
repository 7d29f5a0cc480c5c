"""MMFF (Section 3.1.2) and the fusions that Table 2 compares it with."""

import pkgutil
import re
from dataclasses import replace
from typing import Any, TypeVar

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike
from jaxtyping import Float

from mmft_jax.config import AdapterConfig
from mmft_jax.errors import InputError, UntrustedFusionError
from mmft_jax.layers.dense import MLP, LayerNorm
from mmft_jax.mmft.mixed_attention import MixedAttention

_FIRST_VIEW_WEIGHT = 0.9

ConfigWithFusionT = TypeVar("ConfigWithFusionT")


def make_initial_weights(views: int) -> Float[np.ndarray, "views"]:
    """Returns weights that favour the false-colour view, so that training starts from a working tracker.

    The other weights are not zero, so that every view has a gradient.
    """
    return np.array([_FIRST_VIEW_WEIGHT] + [(1 - _FIRST_VIEW_WEIGHT) / (views - 1)] * (views - 1), np.float32)


class Fusion(nn.Module):
    """Merges the views' features. The same instance is applied to the template and the search crop.

    To define a fusion, subclass this class, write `__call__` under `@nn.compact`, and name it as `module:Class`.
    """

    config: AdapterConfig
    dtype: DTypeLike = jnp.float32

    def __call__(self, views: Float[Array, "views h w c"], train: bool = False) -> Float[Array, "h w c"]:
        """Fuses the feature maps of `views` into one. `train` enables dropout."""
        raise NotImplementedError

    def weighted_sum(self, views: Float[Array, "views h w c"]) -> Float[Array, "h w c"]:
        """Eq. 3, with the learnable `weights`."""
        weights = self.param("weights", lambda _: jnp.asarray(make_initial_weights(len(views))))
        return sum((weight * view for weight, view in zip(weights, views, strict=True)), jnp.zeros(()))

    def enhance(self, fused: Array, views: Array, head_split: tuple[int, ...], hidden: int, train: bool) -> Array:
        """Eq. 1. Both norms start with zero gain, so initially `fused` is unchanged.

        Args:
            fused: The weighted sum of `views`.
            views: The feature map of each view.
            head_split: Number of attention heads that read `fused`, and then each view.
            hidden: Width of the MLP's hidden layer.
            train: Whether to enable dropout.
        """
        dropout = self.config.dropout
        mixed = MixedAttention(head_split, dropout, self.dtype, name="attention")(fused, views, train)
        fused = fused + LayerNorm(scale_init=nn.initializers.zeros, name="attention_norm")(mixed)
        refined = MLP((hidden, fused.shape[-1]), dropout, self.dtype, name="mlp")(fused, train)
        return fused + LayerNorm(scale_init=nn.initializers.zeros, name="mlp_norm")(refined)


class MMFF(Fusion):
    """The paper's fusion, with the heads split 2:2:2:2. Any remaining heads read the fused feature."""

    def count_heads_per_view(self) -> int:
        """Returns the number of attention heads that read each view."""
        return max(self.config.heads // (self.config.views + 1), 1)

    @nn.compact
    def __call__(self, views: Float[Array, "views h w c"], train: bool = False) -> Float[Array, "h w c"]:
        heads_per_view = self.count_heads_per_view()
        head_split = self.config.head_split or (
            self.config.heads - heads_per_view * len(views),
            *[heads_per_view] * len(views),
        )
        hidden = self.config.mlp_ratio * views.shape[-1]
        return self.enhance(self.weighted_sum(views), views, head_split, hidden, train)


class MMFFNa(MMFF):
    """MMFF_na: the heads split 5:1:1:1."""

    def count_heads_per_view(self) -> int:
        return 1


class SelfAttention(MMFF):
    """Self-attention weighted fusion: every head reads the fused feature."""

    def count_heads_per_view(self) -> int:
        return 0


class Add(Fusion):
    """The table's baseline: plain addition."""

    def __call__(self, views: Float[Array, "views h w c"], train: bool = False) -> Float[Array, "h w c"]:
        return views.sum(axis=0)


class Weighted(Fusion):
    """The weighted sum of Eq. 3 alone."""

    @nn.compact
    def __call__(self, views: Float[Array, "views h w c"], train: bool = False) -> Float[Array, "h w c"]:
        return self.weighted_sum(views)


class Concat(Fusion):
    """A 1×1 convolution over the concatenated channels, which starts as the weighted sum."""

    @nn.compact
    def __call__(self, views: Float[Array, "views h w c"], train: bool = False) -> Float[Array, "h w c"]:
        channels = views.shape[-1]

        def init_kernel(*_: object) -> Array:
            return jnp.kron(make_initial_weights(len(views))[:, None], jnp.eye(channels))

        reduce = nn.Dense(channels, kernel_init=init_kernel, dtype=self.dtype, name="reduce")
        return reduce(jnp.concatenate(list(views), axis=-1))


class ConcatAttention(Fusion):
    """Self-attention over the concatenated channels, then the weighted sum.

    An MLP as wide as one view gives the 44 M parameters of Table 2.
    """

    @nn.compact
    def __call__(self, views: Float[Array, "views h w c"], train: bool = False) -> Float[Array, "h w c"]:
        concatenated = jnp.concatenate(list(views), axis=-1)
        concatenated = self.enhance(concatenated, views[:0], (self.config.heads,), views.shape[-1], train)
        return self.weighted_sum(jnp.stack(jnp.split(concatenated, len(views), axis=-1)))


FUSIONS: dict[str, type[Fusion]] = {
    "mmff": MMFF,
    "mmff-na": MMFFNa,
    "add": Add,
    "concat": Concat,
    "weighted": Weighted,
    "self-attention": SelfAttention,
    "concat-attention": ConcatAttention,
}


def resolve_fusion(fusion: str | type, other_interfaces: tuple[type, ...] = ()) -> type[Any]:
    """Resolves a fusion to its class.

    Args:
        fusion: a key of `FUSIONS`, a `Fusion` subclass, or `module:Class`. The module is imported, so a name
            that was read from a file must pass `authorise_fusion` first.
        other_interfaces: the base classes that the caller accepts besides `Fusion`.

    Raises:
        InputError: if `fusion` does not resolve to a subclass of `Fusion`.
    """
    resolved = _resolve_name(fusion) if isinstance(fusion, str) else fusion
    interfaces = (Fusion, *other_interfaces)
    if not (isinstance(resolved, type) and issubclass(resolved, interfaces)):
        names = " or ".join(f"mmft_jax.{interface.__name__}" for interface in interfaces)
        raise InputError(f"the fusion {fusion!r} is not a subclass of {names}")
    return resolved


def _resolve_name(name: str) -> object:
    if name in FUSIONS:
        return FUSIONS[name]
    if ":" not in name:
        raise InputError(f"there is no fusion named {name!r}; use {', '.join(FUSIONS)} or module:Class")
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"cannot import the fusion {name!r}: {error}. Is its directory on PYTHONPATH?") from error


def authorise_fusion(adapter: ConfigWithFusionT, fusion: str | type | None, source: object) -> ConfigWithFusionT:
    """Checks that building a stored adapter imports only a module that the caller named. Imports nothing itself.

    Args:
        adapter: a dataclass with the field `fusion`, as read from a file. It or that field may be None.
        fusion: the caller's fusion: the stored name, or a class with the stored class name.
        source: where `adapter` was read from, for error messages.

    Returns:
        `adapter`. If `fusion` is a class, it replaces the stored name, which is then never imported.

    Raises:
        UntrustedFusionError: if the stored fusion is `module:Class` and `fusion` is None.
        InputError: if `fusion` differs from the stored fusion.
    """
    config: Any = adapter
    if config is None or config.fusion is None:
        if fusion is not None:
            raise InputError(f"`fusion={fusion!r}` does not apply to {source}, which has no trained fusion")
        return adapter
    stored = config.fusion
    is_custom = ":" in stored
    if fusion is None and is_custom:
        raise UntrustedFusionError(
            f"{source} uses the custom fusion {stored!r}, and importing it would run that module's code. "
            f"If you trust the module, pass `fusion={stored!r}`"
        )
    if fusion is None or fusion in (stored, FUSIONS.get(stored)):
        return adapter
    if is_custom and isinstance(fusion, type) and fusion.__name__ == re.split("[:.]", stored)[-1]:
        return replace(config, fusion=fusion)
    raise InputError(f"{source} was trained with another `fusion`: expected {stored!r}, got {fusion!r}")
