"""Parses the band labels in file and directory names: `band03`, `b3`, `450nm`, `NIR`, or a bare number."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

# Nominal centre wavelengths in nm. They only order the bands.
_NAMED_BAND_WAVELENGTHS = {
    name: wavelength
    for wavelength, names in {
        365: ("uv",),
        444: ("coastal", "coastalblue"),
        475: ("blue", "blu", "b"),
        560: ("green", "gre", "grn", "g"),
        590: ("yellow",),
        620: ("orange",),
        668: ("red", "r"),
        730: ("rededge", "red_edge", "red-edge", "red edge", "reg", "re"),
        840: ("nir",),
        1600: ("swir",),
        4000: ("mwir",),
        11000: ("lwir",),
    }.items()
    for name in names
}
_LABEL = (
    r"(?:(?:band|channel|chan|ch|b|c)[_ -]?(?P<index>\d{1,4})"
    r"|(?P<wavelength>\d{3,5}(?:\.\d+)?)[_ -]?nm"
    rf"|(?P<name>{'|'.join(sorted(_NAMED_BAND_WAVELENGTHS, key=len, reverse=True))}))"
)
_LABEL_PATTERN = re.compile(rf"(?<![a-z]){_LABEL}(?![a-z0-9])", re.IGNORECASE)
_TRAILING_NUMBER = re.compile(r"(?:^|(?<=[_ -]))\d{1,4}$")


class BandLabel(NamedTuple):
    """The part of a name that identifies a band. Labels of one kind sort in band order."""

    kind: Literal["index", "wavelength", "name", "number"]
    """A `number` has no marker, so it may also be a frame number."""
    value: float
    """The band index, or the wavelength in nm."""
    start: int
    end: int


def find_band_labels(stem: str) -> list[BandLabel]:
    """Returns each candidate band label in `stem`, a name without its extension. A bare trailing number is last."""
    labels = []
    for match in _LABEL_PATTERN.finditer(stem):
        if match["wavelength"]:
            labels.append(BandLabel("wavelength", float(match["wavelength"]), *match.span()))
        elif match["index"]:
            labels.append(BandLabel("index", int(match["index"]), *match.span()))
        else:
            labels.append(BandLabel("name", _NAMED_BAND_WAVELENGTHS[match["name"].lower()], *match.span()))
    if number := _TRAILING_NUMBER.search(stem):
        labels.append(BandLabel("number", int(number[0]), *number.span()))
    return labels


def are_band_names(stems: Iterable[str]) -> bool:
    """Returns whether `stems` differ in a marked band label, and in nothing else."""
    stems = list(stems)
    templates = {_LABEL_PATTERN.sub("/", stem).lower() for stem in stems}
    return len(stems) > 1 and len(templates) == 1 and "/" in templates.pop()
