"""Selects some of a benchmark's sequences by name."""

from collections.abc import Iterable
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.directory_listing import read_names
from mmft_jax.errors import InputError


class Subset(NamedTuple):
    """Marks scores that cover only part of a benchmark. The field names are keys of `scores.json`."""

    name: str | None
    sequence_count: int
    total_count: int
    """The number of sequences that would be scored without a selection."""

    @property
    def label(self) -> str:
        """The text that marks a table, a plot or a video."""
        prefix = f"Subset {self.name}" if self.name else "Subset"
        return f"{prefix}: {self.sequence_count} of {self.total_count} sequences"


def select_sequences(
    sequences: list[VideoSequence], entries: Iterable[str | PathLike[str]], parameter_name: str
) -> list[VideoSequence]:
    """Returns the `sequences` that `entries` name, in their original order. Case is ignored.

    Args:
        sequences: The candidates.
        entries: Each is a sequence's name, or else the path of a text file with one name on each line.
        parameter_name: Identifies `entries` in error messages.

    Raises:
        InputError: If a name matches no sequence, or there is no name.
    """
    names_by_key = {sequence.name.lower(): sequence.name for sequence in sequences}
    selected_keys = set()
    for entry in map(str, entries):
        is_list_file = entry.lower() not in names_by_key and Path(entry).is_file()
        for name in read_names(Path(entry)) if is_list_file else [entry]:
            if name.lower() not in names_by_key:
                example = names_by_key[get_close_matches(name.lower(), names_by_key, n=1, cutoff=0)[0]]
                cause = f"{entry} lists {name!r}, which is not" if is_list_file else f"{name!r} is neither a file nor"
                raise InputError(
                    f"`{parameter_name}`: {cause} one of the {len(sequences)} sequences, such as {example}"
                )
            selected_keys.add(name.lower())
    if not selected_keys:
        raise InputError(f"`{parameter_name}` names no sequence")
    return [sequence for sequence in sequences if sequence.name.lower() in selected_keys]


def select_subset(
    sequences: list[VideoSequence], entries: Iterable[str | PathLike[str]] | None, subset_name: str | None
) -> tuple[list[VideoSequence], Subset | None]:
    """Returns the sequences to score, and their `Subset`, or None if they are all of `sequences` and have no name.

    Args:
        sequences: The benchmark's sequences.
        entries: As for `select_sequences`. None selects all sequences.
        subset_name: By default, the stem of the list file, if that is the only entry and omits a sequence.
    """
    if entries is None:
        if subset_name:
            raise InputError("`subset_name` requires `sequences`")
        return sequences, None
    entries = [entries] if isinstance(entries, str | PathLike) else list(entries)
    selected = select_sequences(sequences, entries, "sequences")
    if len(selected) == len(sequences) and not subset_name:
        return sequences, None
    if not subset_name and len(entries) == 1 and str(entries[0]).lower() != selected[0].name.lower():
        subset_name = Path(entries[0]).stem
    return selected, Subset(subset_name, len(selected), len(sequences))
