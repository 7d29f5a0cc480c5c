"""OTB, which annotates only part of some videos."""

from pathlib import Path

_LATE_START_INDEX = 299  # some videos are annotated from frame 300
_VIDEOS_WITH_TRAILING_FRAMES = ("diving", "football1", "freeman3", "freeman4")


def trim_frames(names: list[str], row_count: int, directory: Path) -> list[str]:
    """Returns the frame `names` of `directory` without those that OTB's annotation of `row_count` rows omits."""
    if directory.name.lower() != "img":
        return names
    if len(names) == row_count + _LATE_START_INDEX:
        return names[_LATE_START_INDEX:]
    return names[:row_count] if directory.parent.name.lower() in _VIDEOS_WITH_TRAILING_FRAMES else names
