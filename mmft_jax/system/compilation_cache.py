"""JAX's persistent compilation cache."""

import jax
import platformdirs

_MIN_COMPILE_SECONDS = 0.05


def enable_compilation_cache() -> None:
    """Stores compiled programs between processes. If JAX already has a cache directory, nothing changes.

    The cache contains executable code, so it is in the user's own cache directory, which other users cannot write.
    Set `JAX_COMPILATION_CACHE_DIR` to select another.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(platformdirs.user_cache_path("mmft-jax") / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", _MIN_COMPILE_SECONDS)
