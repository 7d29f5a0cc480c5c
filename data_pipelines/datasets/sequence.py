"""A video with its annotations. Files are read on first use."""

from collections.abc import Container, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Literal

import numpy as np
from jaxtyping import Float, Int, Real, UInt8

from data_pipelines.datasets import alignment, layouts
from data_pipelines.datasets.layout import Layout, SparseAnnotation
from data_pipelines.io import annotations
from data_pipelines.io.annotation_formats import Annotation
from data_pipelines.io.frame_sources import DirectorySource, FrameSource, RandomAccessSource
from data_pipelines.io.raw_frame import DamagedFrameError, RawFrame
from data_pipelines.io.sensor import Sensor, append_thermal_channel
from data_pipelines.io.video_sources import VideoSource
from data_pipelines.registration.geometry import Homography, get_size, warp_thermal
from mmft_jax import boxes
from mmft_jax.errors import InputError
from mmft_jax.modality import Modality
from mmft_jax.normalisation import Normalisation, estimate_normalisation
from mmft_jax.spectra import RGB_CHANNEL_COUNT

Frame = Real[np.ndarray, "height width channels"]

MASKS = "masks"


class UnexpectedMosaicError(InputError):
    """A grey frame looks like a mosaic with cells of side `cell`, and the sensor declares none."""

    def __init__(self, origin: object, cell: int) -> None:
        advice = f"pass `mosaic={cell}`, or `mosaic=1` if it is a grey image"
        super().__init__(f"{origin} looks like a mosaic of {cell}×{cell} cells: {advice}")
        self.cell = cell


@dataclass(frozen=True)
class VideoSequence:
    """One target in one video. Iteration yields its frames."""

    name: str
    """Unique in its data set."""
    source: FrameSource
    annotation: Path | None
    sensor: Sensor = Sensor()
    thermal: "VideoSequence | None" = None
    """The same video from a thermal camera. It adds a fourth channel, frame by frame in natural order."""
    modality_annotation_paths: tuple[Path, ...] = ()
    """The visible and the thermal annotation, where a benchmark has both."""
    layout: Layout = layouts.DIRECTORY
    video: str = ""
    """The name without any sensor or split in front."""
    sensor_name: str = ""
    """The layout's name for the sensor, if a directory states it."""
    split: Literal["train", "test"] | None = None
    identity: int | None = None
    """The target's identity, if the annotation is a MOT table."""
    thermal_homography: Homography | None = field(default=None, compare=False)
    """Maps thermal to visible pixels. If None, thermal frames are only resized. `register_thermal` sets it."""
    has_misaligned_labels: bool = False
    """Whether the visible and the thermal camera have their own labels, whose boxes do not overlap."""

    def __bool__(self) -> bool:
        return True  # otherwise a truth test would call `__len__`, which opens the video

    def __len__(self) -> int:
        return len(self.aligned_source)

    @property
    def path(self) -> Path:
        """The frame directory, or the video file."""
        return self.source.path

    @property
    def is_video_file(self) -> bool:
        """Whether a text file beside `path` with the same stem would be read as the annotation of this video."""
        return self.layout.is_video_file

    def describe_layout_rules(self) -> list[str]:
        """Returns a line for each rule of the layout that changes how this annotated sequence is read."""
        assert self.annotation is not None
        lines = [self.layout.note] if self.layout.note else []
        if self.labelled_indices is not None:
            lines.append(f"{len(self.labelled_indices)} of its {len(self.boxes)} frames are labelled")
        if sparse := self._get_sparse_annotation(len(self)):
            offset = int(self.find_row_indices(len(self))[0])
            default = f"its rows belong to one frame in {sparse.stride}, from frame {offset + 1}"
            lines.append(sparse.describe_rows(self.annotation, offset) if sparse.describe_rows else default)
        return lines + self.describe_label_origins()

    def describe_label_origins(self) -> list[str]:
        """Returns a line on the labels that a model has set, if the annotation records any."""
        return []

    @cached_property
    def aligned_source(self) -> FrameSource:
        """The frames, aligned with the annotation rows."""
        if isinstance(self.source, DirectorySource) and self.annotation and self.labelled_indices is None:
            return self.source.align_to_annotations(len(self.annotation_boxes), self.layout.trim_frames)
        return self.source

    def without_annotation(self) -> "VideoSequence":
        """Returns a copy that has no annotation, so that all its frame files are read."""
        return replace(
            self,
            annotation=None,
            modality_annotation_paths=(),
            thermal=self.thermal and self.thermal.without_annotation(),
        )

    def read_frame(self, index: int, min_row_count: int | None = None) -> Frame:
        """Reads frame `index`, which must have the size of the first. Decoding may stop after `min_row_count` rows."""
        cameras = [self, self.thermal] if self.thermal else [self]
        has_video_file = any(isinstance(camera.source, VideoSource) for camera in cameras)
        return self._read_frame(int(index), min_row_count, self._sampled_indices if has_video_file else ())

    @cached_property
    def _sampled_indices(self) -> frozenset[int]:
        """The frames that training reads repeatedly."""
        return frozenset(self.visible_indices.tolist() if self.annotation else ())

    def _read_frame(self, index: int, min_row_count: int | None, cached_indices: Container[int]) -> Frame:
        min_height = None if self.sensor.mosaic or self.thermal else min_row_count
        if isinstance(self.aligned_source, VideoSource):
            raw_frame = self.aligned_source.read(index, cached_indices)
        else:
            assert isinstance(self.aligned_source, RandomAccessSource)
            raw_frame = self.aligned_source.read(index, min_height)
        frame = self.sensor.convert_frame(raw_frame)
        alignment.check_frame_size(frame.shape, self._first_shape, raw_frame.origin, index, min_height)
        if self.thermal is None:
            return frame
        return self._merge_cameras(frame, self.thermal._read_frame(index, None, cached_indices))

    def _merge_cameras(self, visible: Frame, thermal: Frame) -> Frame:
        if self.thermal_homography is None:
            return append_thermal_channel(visible, thermal)
        return np.dstack([visible, warp_thermal(thermal, self.thermal_homography, get_size(visible))])

    @cached_property
    def _first_shape(self) -> tuple[int, ...]:
        return next(
            self.sensor.convert_frame(raw_frame).shape
            for raw_frame in self.aligned_source
            if isinstance(raw_frame, RawFrame)
        )

    @cached_property
    def masks(self) -> RandomAccessSource | None:
        """The PNG files in `masks/`, or in DAVIS's `Annotations/`, which are named after the frames, or None."""
        directories = [self.path / MASKS]
        for root in self.path.parents[:2]:  # JPEGImages/SEQUENCE, or JPEGImages/RESOLUTION/SEQUENCE
            if root.name == "JPEGImages":
                directories.append(root.with_name("Annotations") / self.path.relative_to(root))
        directory = next(filter(Path.is_dir, directories), None)
        if directory is None or not isinstance(self.aligned_source, DirectorySource):
            return None
        return DirectorySource(directory, tuple(f"{Path(name).stem}.png" for name in self.aligned_source.files))

    def read_mask(self, index: int) -> UInt8[np.ndarray, "height width"]:
        """Reads the mask of frame `index`: 255 on the target, and 0 elsewhere."""
        assert self.masks is not None
        return np.where(Sensor().convert_frame(self.masks.read(index))[..., 0] > 0, np.uint8(255), np.uint8(0))

    def check_thermal(self) -> None:
        """Raises `InputError` if the thermal frames cannot be paired in order with the visible ones."""
        if self.thermal is not None:
            alignment.check_rates(self.source, self.thermal.source)
        if self.thermal is not None and len(self.thermal) != len(self):
            raise InputError(
                f"{self.path} has {len(self)} frames and {self.thermal.path} has {len(self.thermal)}: "
                "they are paired in order, so they need the same start, rate and length"
            )

    def iter_frames_or_errors(self, start_index: int = 0) -> Generator[Frame | DamagedFrameError, None, None]:
        """Yields each frame from `start_index` on, or the error of a damaged one.

        Raises:
            InputError: If the first readable frame is an unexpected mosaic, or a later one has another size.
        """
        with closing(self.iter_camera_frames(start_index)) as camera_frames:
            for frames in camera_frames:
                if isinstance(frames, DamagedFrameError):
                    yield frames
                else:
                    yield self._merge_cameras(*frames) if self.thermal else frames[0]

    def iter_camera_frames(self, start_index: int = 0) -> Generator[list[Frame] | DamagedFrameError, None, None]:
        """As `iter_frames_or_errors`, but yields the visible frame and any thermal frame separately, in their sizes."""
        if isinstance(self.aligned_source, RandomAccessSource) and not len(self):
            raise InputError(f"{self.path} has an annotation, but no frames")
        cameras = [self, self.thermal] if self.thermal else [self]
        first_shapes = [camera._first_shape for camera in cameras] if start_index else []
        for index, pair in enumerate(self._iter_raw_frame_pairs(start_index), start_index):
            if error := next((part for part in pair if isinstance(part, DamagedFrameError)), None):
                yield error
                continue
            parts = [part for part in pair if isinstance(part, RawFrame)]
            if not first_shapes and not self.thermal and (cell := self.sensor.detect_unexpected_mosaic(parts[0])):
                raise UnexpectedMosaicError(parts[0].origin, cell)
            frames = [camera.sensor.convert_frame(part) for camera, part in zip(cameras, parts, strict=True)]
            first_shapes = first_shapes or [frame.shape for frame in frames]
            for frame, first_shape, part in zip(frames, first_shapes, parts, strict=True):
                alignment.check_frame_size(frame.shape, first_shape, part.origin, index)
            yield frames

    def _iter_raw_frame_pairs(
        self, start_index: int
    ) -> Iterator[tuple[RawFrame | DamagedFrameError, RawFrame | DamagedFrameError | None]]:
        if self.thermal:
            alignment.check_rates(self.source, self.thermal.source)
        thermal_frames = self.thermal.aligned_source.iter_from(start_index) if self.thermal else ()
        for raw_frame, thermal_frame in zip_longest(self.aligned_source.iter_from(start_index), thermal_frames):
            if self.thermal and (
                raw_frame is None or thermal_frame is None
            ):  # a header can claim more frames than there are
                raise InputError(f"{self.path} and {self.thermal.path} end at different frames")
            yield raw_frame, thermal_frame

    def __iter__(self) -> Iterator[Frame]:
        for frame in self.iter_frames_or_errors():
            if isinstance(frame, DamagedFrameError):
                raise frame
            yield frame

    @cached_property
    def normalisation(self) -> Normalisation:
        """The normalisation of the whole first readable frame. If it is fixed, it holds for every frame and target."""
        for frame in self.iter_frames_or_errors():
            if not isinstance(frame, DamagedFrameError):
                return estimate_normalisation(frame)
            error = frame
        raise error

    @property
    def modality(self) -> Modality:
        """RGB-thermal if the sequence has a thermal video. Otherwise the first readable frame decides."""
        if self.thermal:
            return Modality.RGB_THERMAL
        return Modality.RGB if self.bands == RGB_CHANNEL_COUNT else Modality.SPECTRAL

    @property
    def bands(self) -> int:
        """The channel count of the frames, including a thermal channel."""
        return len(self.normalisation.fill)

    @cached_property
    def _annotation_content(self) -> Annotation:
        if self.annotation is None:
            raise InputError(f"{self.path} has no annotation file, such as groundtruth_rect.txt")
        return layouts.read_annotation(self.annotation, self.layout, self.identity)

    @cached_property
    def _row_indices(self) -> Int[np.ndarray, "rows"] | None:
        """`labelled_indices` in the order of `_annotation_content.rows`."""
        if self.annotation is None or (frames := self._annotation_content.labelled_frames) is None:
            return None
        return alignment.find_labelled_indices(frames, self.source, self.annotation)

    @cached_property
    def labelled_indices(self) -> Int[np.ndarray, "rows"] | None:
        """The increasing frame indices of the annotation's rows, if each row states its frame. Otherwise None.

        In any other frame, the target is neither present nor absent.
        """
        return None if self._row_indices is None else np.sort(self._row_indices)

    @cached_property
    def annotation_boxes(self) -> Float[np.ndarray, "rows 4"]:
        """A box for each row of the annotation, in frame order."""
        rows, is_mot_track, _ = self._annotation_content
        if self._row_indices is not None:
            return rows[np.argsort(self._row_indices)]
        return alignment.pad_numbered_rows(rows, self.source) if is_mot_track else rows

    def _get_sparse_annotation(self, frame_count: int) -> SparseAnnotation | None:
        """Returns None also if the layout is sparse, but the annotation has too many rows for its stride."""
        sparse = self.layout.sparse_annotation if self.labelled_indices is None else None
        return sparse if sparse and 0 < sparse.stride * (len(self.annotation_boxes) - 1) < frame_count else None

    def get_annotation_stride(self, frame_count: int) -> int:
        """Returns the number of frames for each annotation row, in a video of `frame_count` frames."""
        return sparse.stride if (sparse := self._get_sparse_annotation(frame_count)) else 1

    def find_row_indices(self, frame_count: int) -> Int[np.ndarray, "rows"]:
        """Returns the frame index of each annotation row that lies in a video of `frame_count` frames."""
        if self.labelled_indices is not None:
            return self.labelled_indices[self.labelled_indices < frame_count]
        row_count = len(self.annotation_boxes)
        if (sparse := self._get_sparse_annotation(frame_count)) is None:
            return np.arange(min(row_count, frame_count))
        assert self.annotation is not None
        return sparse.find_offset(self.annotation, row_count, frame_count) + sparse.stride * np.arange(row_count)

    @cached_property
    def boxes(self) -> Float[np.ndarray, "rows 4"]:
        """The annotation by frame: NaN in unlabelled frames, and without rows past the last frame."""
        frame_count = len(self)
        if self.labelled_indices is not None:
            frame_count = frame_count or self.labelled_indices[-1] + 1
        elif self.get_annotation_stride(frame_count) == 1:
            return self.annotation_boxes[: frame_count or None]
        frame_boxes = np.full((frame_count, 4), np.nan)
        frame_boxes[self.find_row_indices(frame_count)] = self.annotation_boxes
        return frame_boxes

    def has_frame(self, index: int) -> bool:
        """Returns False if the file of frame `index` is missing from the numbering of a directory."""
        if self.thermal and not self.thermal.has_frame(index):
            return False
        if (
            self.aligned_source is self.source
            or not isinstance(self.aligned_source, DirectorySource)
            or index >= len(self)
        ):
            return True
        return (self.aligned_source.path / self.aligned_source.files[index]).exists()

    def check_row_count(self) -> None:
        """Raises `InputError` if the annotation has more than one row, but fewer rows than there are frames."""
        row_count = len(self.boxes)
        frame_count = len(self)
        if 1 < row_count < frame_count:
            raise InputError(
                f"{self.annotation} has {row_count} boxes for {frame_count} frames, so it may not start at the "
                "first: add a row for each frame (NaN where the target is absent), start each row with its frame "
                "number, or remove the frames without a box"
            )

    @cached_property
    def start_index(self) -> int | None:
        """The index of the first frame that has a present box and whose file exists, if there is one."""
        return next(filter(self.has_frame, np.flatnonzero(boxes.is_present(self.boxes)).tolist()), None)

    def find_start(self) -> tuple[int, Float[np.ndarray, "4"]]:
        """Finds where tracking starts. Result rows before that frame are NaN, and are not scored.

        Returns:
            `start_index`, and the annotated box of that frame.

        Raises:
            InputError: If there is no such frame, the boxes are not in pixels, or rows and frames cannot be aligned.
        """
        self.check_row_count()
        if self.start_index is None:
            raise InputError(f"{self.annotation} has no target in any frame of {self.path}")
        return self.start_index, self.boxes[self.start_index]

    @cached_property
    def visible_indices(self) -> Int[np.ndarray, "n"]:
        """The indices of the frames in which the target is visible."""
        is_visible = boxes.is_present(self.boxes)
        for name, positive_means_visible in layouts.get_layout_table().visibility_files.items():
            if (labels := self.read_labels(name)) is not None:
                is_visible &= (labels > 0) == positive_means_visible
        return np.flatnonzero(is_visible)

    def read_labels(self, name: str) -> Float[np.ndarray, "rows"] | None:
        """Reads a label for each box from the file `name` beside the annotation. Returns None if there is no file."""
        if self.annotation is None or not (path := self.annotation.with_name(name)).exists():
            return None
        labels = annotations.read_labels(path)
        if len(labels) < len(self.boxes):
            raise InputError(f"{path} has {len(labels)} labels for {len(self.boxes)} boxes")
        return labels[: len(self.boxes)]
