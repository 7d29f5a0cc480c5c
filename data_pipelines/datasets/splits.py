"""Assigns sequences to the training or test split, from a data set's own directories and lists."""

import re
from dataclasses import replace
from pathlib import Path

from data_pipelines.datasets.sequence import VideoSequence
from data_pipelines.io.directory_listing import DirectoryListing, read_names

_ENDING = r"([-_ ]?(set|data|split|videos|st|lt))?[-_ ]?\d*"  # as in LasHeR's TrainingSet and VTUAV's train_ST_001
_TRAINING_NAME = re.compile(rf"train(ing)?{_ENDING}")
_TEST_NAME = re.compile(rf"(test(ing)?|val(id|idation)?|ranking){_ENDING}")
_LIST_ENDING = r"[-_ ]?(list)?\.txt"


def assign_by_directories(sequences_by_directory: dict[str, list[VideoSequence]]) -> list[VideoSequence]:
    """Sets `split` from the names of sibling directories. Beside a training directory, all others are for testing."""
    group_names = {
        name
        for name, sequences in sequences_by_directory.items()
        if not all(_is_named_after(name, sequence) for sequence in sequences)
    }
    training_names = set(filter(_TRAINING_NAME.fullmatch, group_names))
    assigned = []
    for name, sequences in sequences_by_directory.items():
        if name in training_names:
            sequences = [replace(sequence, split=sequence.split or "train") for sequence in sequences]
        elif training_names or (name in group_names and _TEST_NAME.fullmatch(name)):
            sequences = [replace(sequence, split="test") for sequence in sequences]
        assigned += sequences
    return assigned


def _is_named_after(directory_name: str, sequence: VideoSequence) -> bool:
    """A video named `train` is not a split, and nor is a class directory `train` that holds `train-1` and so on."""
    prefix, _, number = sequence.video.lower().rpartition("-")
    return sequence.video.lower() == directory_name or (prefix == directory_name and number.isdecimal())


def assign_by_lists(listing: DirectoryListing, sequences: list[VideoSequence]) -> list[VideoSequence]:
    """Sets `split` from list files such as `testing_set.txt`. A copy may hold only some of the listed videos."""

    def read_listed_names(split_name: re.Pattern[str]) -> set[str]:
        paths = [path for name, path in listing.files.items() if re.fullmatch(split_name.pattern + _LIST_ENDING, name)]
        return {Path(name).name.lower() for path in paths for name in read_names(path)}

    training_names = read_listed_names(_TRAINING_NAME)
    test_names = read_listed_names(_TEST_NAME)
    video_names = {sequence.video.lower() for sequence in sequences}
    if not (training_names | test_names) & video_names:
        return sequences
    selected = ((training_names or video_names) & video_names) - test_names
    return [
        replace(sequence, split="train" if sequence.video.lower() in selected and sequence.split != "test" else "test")
        for sequence in sequences
    ]
