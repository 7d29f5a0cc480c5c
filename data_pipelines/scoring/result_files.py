"""Finds trackers' result files, as the field's toolkits name and arrange them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from natsort import natsorted

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.directory_listing import DirectoryListing
from mmft_jax.errors import InputError

RunFiles = dict[str, Path]
"""One run of a tracker: the file for each sequence's name."""

_SUFFIXES = (".txt", ".csv", ".tsv")
_SEED = re.compile(r"(.*?)[-_. ]*(?<![a-z])seed[-_=. ]?\d+", re.IGNORECASE)
_REPETITION = re.compile(r".*_(\d{3})\.txt")  # GOT-10k's SEQ/SEQ_001.txt


def _normalise_name(name: str) -> str:
    return re.sub(r"[-_. ]", "-", name.lower())


def find_results(
    directories: list[Path], sequences: list[VideoSequence], all_sequences: list[VideoSequence], notes: list[str]
) -> dict[str, list[RunFiles]]:
    """Returns each tracker's runs. Names that differ only in `seed-N` are runs of one tracker.

    Args:
        directories: Each belongs to one tracker, or holds a subdirectory or a file prefix for each tracker.
        sequences: Each needs a result in every run.
        all_sequences: The whole benchmark. File names are matched against it, so that the result of an unselected
            `red_car` is not read as that of `car`.
        notes: Receives a line for files that match no sequence.

    Raises:
        InputError: If a result is missing or ambiguous.
    """
    names = _map_result_stems(all_sequences)
    runs_by_label: dict[Path, list[RunFiles]] = {}
    for directory in directories:
        if not directory.is_dir():
            raise InputError(f"{directory} is not a directory of results")
        if not (trackers := _search_directory(DirectoryListing.read(directory.absolute()), names, sequences, notes)):
            raise InputError(
                f"{directory} has no result for any sequence: expected files such as {sequences[0].name}.txt"
            )
        runs_by_label |= trackers
    grouped: dict[Path, list[RunFiles]] = defaultdict(list)
    for label, runs in runs_by_label.items():
        seeded = _SEED.fullmatch(label.name)
        grouped[label.parent / seeded[1] if seeded else label] += runs
    depth = 1
    while len({label.parts[-depth:] for label in grouped}) < len(grouped):
        depth += 1
    counts = Counter(label.name for label in grouped)
    return {"/".join(label.parts[-depth if counts[label.name] > 1 else -1 :]): runs for label, runs in grouped.items()}


def _map_result_stems(sequences: list[VideoSequence]) -> dict[str, str]:
    """Maps each normalised stem that a result may have to its sequence name. Ambiguous aliases are omitted."""
    aliases = [
        (_normalise_name(alias), sequence.name)
        for sequence in sequences
        for alias in {sequence.video, f"{sequence.sensor_name}-{sequence.video}".lstrip("-")}
    ]
    counts = Counter(alias for alias, _ in aliases)
    names = {alias: name for alias, name in aliases if counts[alias] == 1}
    for sequence in sequences:
        key = _normalise_name(sequence.name)
        other = names.get(key, sequence.name)
        if other != sequence.name and _normalise_name(other) == key:
            raise InputError(
                f"the sequences {other} and {sequence.name} have names too alike to tell their results apart"
            )
        names[key] = sequence.name
    return names


def _search_directory(
    listing: DirectoryListing, names: dict[str, str], sequences: list[VideoSequence], notes: list[str]
) -> dict[Path, list[RunFiles]]:
    """Returns the runs in and below `listing`, by a path whose last part is the tracker's name."""
    label = listing.path.resolve() if listing.path.name in ("", "..") else listing.path
    files = [path for name, path in natsorted(listing.files.items()) if name.endswith(_SUFFIXES)]
    selected_names = {sequence.name for sequence in sequences}
    if complete_groups := _group_by_prefix(files, names):
        groups = {
            prefix: {name: path for name, path in run.items() if name in selected_names}
            for prefix, run in complete_groups.items()
        }
        max_file_count = max(map(len, groups.values()))
        groups = {prefix: run for prefix, run in groups.items() if len(run) > max_file_count / 2 or not max_file_count}
        if "" in groups and len(groups[""]) == max_file_count:
            groups = {"": groups[""]}
        for prefix, run in groups.items():
            _check_run_is_complete(run, sequences, lambda name, prefix=prefix: listing.path / f"{prefix}{name}.txt")
        if unused := natsorted(set(files).difference(*(complete_groups[prefix].values() for prefix in groups))):
            notes.append(f"Not scored: {len(unused)} file(s) that match no sequence, such as {unused[0]}.")
        return {label / prefix[:-1] if len(groups) > 1 else label: [run] for prefix, run in groups.items()}
    repetitions: dict[str, RunFiles] = defaultdict(dict)
    for name, path in listing.directories.items():
        if names.get(_normalise_name(name)) in selected_names:
            for file in DirectoryListing.read(path).files.values():
                if match := _REPETITION.fullmatch(file.name):
                    repetitions[match[1]][names[_normalise_name(name)]] = file
    for number, run in repetitions.items():
        _check_run_is_complete(run, sequences, lambda name, number=number: listing.path / name / f"{name}_{number}.txt")
    if repetitions:
        return {label: [repetitions[number] for number in sorted(repetitions)]}
    nested_trackers = (
        _search_directory(DirectoryListing.read(path), names, sequences, notes)
        for _, path in natsorted(listing.directories.items())
    )
    return {label: runs for trackers in nested_trackers for label, runs in trackers.items()}


def _group_by_prefix(files: list[Path], names: dict[str, str]) -> dict[str, RunFiles]:
    """Returns the results by file name prefix. `T_red_` is no prefix if all its files are also results under `T_`."""
    groups: dict[str, RunFiles] = defaultdict(dict)
    for path in files:
        key = _normalise_name(path.stem)
        for start in [0, *(match.end() for match in re.finditer("-", key))]:
            if (name := names.get(key[start:])) and groups[path.stem[:start]].setdefault(name, path) != path:
                raise InputError(f"{groups[path.stem[:start]][name]} and {path} are both results for {name}")
    files_by_prefix = {prefix: set(run.values()) for prefix, run in groups.items()}
    return {
        prefix: run
        for prefix, run in groups.items()
        if not any(len(other) < len(prefix) and files_by_prefix[prefix] <= files_by_prefix[other] for other in groups)
    }


def _check_run_is_complete(
    run: RunFiles, sequences: list[VideoSequence], get_expected_path: Callable[..., Path]
) -> None:
    if missing := [sequence.name for sequence in sequences if sequence.name not in run]:
        others = f", and so are those of {len(missing) - 1} more sequence(s)" if missing[1:] else ""
        raise InputError(f"the result {get_expected_path(missing[0])} is missing{others}: `sequences` selects a subset")
