"""Measures the speed of this package and of its baselines in one run on this machine.

mmft benchmark --out runs/benchmark
mmft benchmark --only transt-track mmft-train --eager-only
"""

import sys

from experiments.benchmarking.options import Options
from experiments.common import cli
from mmft_jax.errors import InputError


def main(options: Options) -> None:
    """Runs the benchmark. If a case fails, the exit status is 2 for invalid input and 1 for any other cause."""
    from experiments.benchmarking.runner import run_benchmark

    cli.check_seed(options.seed)
    errors = run_benchmark(options)
    if errors:
        print(f"error: failed cases: {', '.join(errors)}", file=sys.stderr)
        is_input_error = all(isinstance(error, InputError | OSError) for error in errors.values())
        sys.exit(2 if is_input_error else 1)


if __name__ == "__main__":
    cli.run(Options, main)
