"""Lists the frame files, other files and subdirectories of one directory."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from data_pipelines.io.annotations import read_text
from data_pipelines.io.frame_formats import FRAME_SUFFIXES


@dataclass
class DirectoryListing:
    """Entries other than frames are keyed by their names in lower case. Hidden entries are omitted.

    Where two names differ only in case, the second key has a prefix.
    """

    path: Path
    frames: list[str] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)
    directories: dict[str, Path] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, non_frame_names: tuple[str, ...] = ()) -> "DirectoryListing":
        """Lists `path`. A file whose lower-case name is in `non_frame_names` is not a frame, whatever its suffix."""
        listing = cls(path)
        with os.scandir(path) as entries:
            for entry in entries:
                name = entry.name.lower()
                if name.startswith((".", "__macosx")):
                    continue
                if entry.is_dir():
                    key = f"{len(listing.directories)}/{name}" if name in listing.directories else name
                    listing.directories[key] = path / entry.name
                elif name.endswith(FRAME_SUFFIXES) and name not in non_frame_names:
                    listing.frames.append(entry.name)
                else:
                    listing.files[f"{len(listing.files)}/{name}" if name in listing.files else name] = path / entry.name
        return listing

    def exclude_names(self, names: set[str]) -> "DirectoryListing":
        """Returns the listing without the entries whose lower-case name is in `names`."""
        return replace(
            self,
            frames=[name for name in self.frames if name.lower() not in names],
            files={name: path for name, path in self.files.items() if name not in names},
            directories={name: path for name, path in self.directories.items() if name not in names},
        )

    def find_first_file(self, names: tuple[str, ...]) -> Path | None:
        """Returns the file with the first of `names` that exists."""
        return next((self.files[name] for name in names if name in self.files), None)

    def find_frame_directory(self, names: tuple[str, ...]) -> "DirectoryListing | None":
        """Returns the listing of the first subdirectory in `names` that holds frame files."""
        listings = (DirectoryListing.read(self.directories[name]) for name in names if name in self.directories)
        return next((listing for listing in listings if listing.frames), None)


def read_names(path: Path) -> list[str]:
    """Reads a list file with one video name on each line."""
    return [name for line in read_text(path).splitlines() if (name := line.strip(' \t",;/'))]
