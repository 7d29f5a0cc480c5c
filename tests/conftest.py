import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from hypothesis import settings

from data_pipelines.synthetic.clips import write_clips
from data_pipelines.synthetic.config import ClipConfig

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def set_xla_optimisation(is_enabled):
    """Most tests spend their time compiling, which takes a fifth as long where XLA does not optimise."""
    flags = ["--xla_flags_reset=true", f"--xla_backend_optimization_level={3 if is_enabled else 0}"]
    if jax.__version_info__ < (0, 11):
        flags.append(f"--xla_cpu_use_fusion_emitters={str(is_enabled).lower()}")
    os.environ["XLA_FLAGS"] = " ".join(flags)


set_xla_optimisation(is_enabled=False)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    set_xla_optimisation(is_enabled=item.get_closest_marker("optimised") is not None)


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """The cache in `JAX_COMPILATION_CACHE_DIR`, or else a temporary one. Subprocesses inherit it."""
    directory = os.environ.get("JAX_COMPILATION_CACHE_DIR") or str(tmp_path_factory.mktemp("xla"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = directory
    jax.config.update("jax_compilation_cache_dir", directory)
    jax.config.update("jax_default_matmul_precision", "highest")


@pytest.fixture(scope="session")
def reference_data_directory():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the reference data in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Generated data sets: `rgb`, `hsi` (16 bands) and `seven` (7 bands)."""
    root = tmp_path_factory.mktemp("clips")
    for name, split, config in [
        ("rgb", "train", ClipConfig(10, frames=3, stride=9, bands=3)),
        ("rgb", "test", ClipConfig(2, frames=12, bands=3)),
        ("hsi", "train", ClipConfig(10, frames=3, stride=9)),
        ("hsi", "test", ClipConfig(2, frames=8)),
        ("seven", "train", ClipConfig(2, frames=3, bands=7)),
    ]:
        list(write_clips(root / name, split, config, seed=7))
    return root


@pytest.fixture(scope="session")
def run_cli():
    """Runs a command in this process, through the real argument parser, and returns its exit status."""
    from experiments.__main__ import main

    def run(*arguments):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "argv", ["mmft", *map(str, arguments)])
            try:
                main()
            except SystemExit as exit_request:
                return exit_request.code
        return 0

    return run


@pytest.fixture(scope="session")
def run_python():
    """Runs Python in a subprocess, and returns its output."""

    def run(*arguments, **environment):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


@pytest.fixture(scope="session")
def sam2_source():
    from mmft_jax import InputError
    from mmft_jax.config import SAM2
    from mmft_jax.weights.hub import locate_file

    try:
        locate_file(SAM2, "model.safetensors", "")
    except InputError:
        pytest.skip(f"needs {SAM2} from Hugging Face")
    return SAM2
