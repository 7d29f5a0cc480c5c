"""Video files: frame indices, damage, rotation and bit depth, and the overlay writer."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from helpers import write_video

from data_pipelines.io import video_sources
from data_pipelines.io.frame_cache import FrameCache
from data_pipelines.io.raw_frame import DamagedFrameError
from data_pipelines.io.video_sources import VideoSource
from mmft_jax import InputError

FRAME_COUNT = 120
ENCODINGS = [
    ("mp4", "libx264"),
    ("mp4", "mpeg4"),
    ("mkv", "libx264"),
    ("mkv", "mjpeg"),
    ("ts", "libx264"),
    ("mts", "mpeg2video"),
    ("avi", "mjpeg"),
    ("avi", "libx264"),
    ("webm", "libvpx"),
    ("mpg", "mpeg2video"),
]


def draw_index(index):
    """Seven stripes encode `index` in binary, above noise that gives each packet a realistic size."""
    image = np.random.default_rng(index).integers(0, 256, (64, 112, 3), np.uint8)
    image[:32] = np.repeat(255 * (index >> np.arange(7) & 1), 16)[:, None]
    return image


def read_index(image):
    return int((image[16, 8::16, 1] > 127) @ (1 << np.arange(7)))


def encode_video(path, codec, timestamps=range(FRAME_COUNT), options=None):
    with av.open(
        str(path), "w", container_options={"cluster_size_limit": "4000"} if path.suffix in (".mkv", ".webm") else {}
    ) as container:
        defaults = {"g": "10"} | ({"x264-params": "b-adapt=0:scenecut=0"} if codec == "libx264" else {})
        stream = container.add_stream(codec, 25, defaults | (options or {}), width=112, height=64)
        stream.codec_context.pix_fmt = {"mjpeg": "yuvj420p", "gif": "rgb8"}.get(codec, "yuv420p")
        for index, timestamp in enumerate(timestamps):
            frame = av.VideoFrame.from_ndarray(draw_index(index))
            frame.pts = timestamp
            frame.time_base = Fraction(1, 25)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def read_indices(path):
    return [None if isinstance(frame, DamagedFrameError) else read_index(frame.array) for frame in VideoSource(path)]


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [*ENCODINGS, ("gif", "gif"), ("h264", "libx264"), ("wmv", "wmv2"), ("flv", "flv")],
)
def test_intact_video_has_exact_length_and_order(tmp_path, suffix, codec):
    path = encode_video(tmp_path / f"clip.{suffix}", codec)
    assert len(VideoSource(path)) == FRAME_COUNT
    assert read_indices(path) == list(range(FRAME_COUNT))


def test_interlaced_video_has_one_index_per_frame(tmp_path):
    path = encode_video(tmp_path / "clip.mts", "libx264", options={"flags": "+ildct"})
    assert read_indices(path) == list(range(FRAME_COUNT))


@pytest.mark.parametrize("fill", ["zeros", "noise"])
@pytest.mark.parametrize(("suffix", "codec"), ENCODINGS)
def test_frames_after_damage_keep_their_index(tmp_path, suffix, codec, fill):
    path = encode_video(tmp_path / f"clip.{suffix}", codec)
    content = bytearray(path.read_bytes())
    start = len(content) * 43 // 100
    size = len(content) * 7 // 100
    content[start : start + size] = bytes(size) if fill == "zeros" else np.random.default_rng(0).bytes(size)
    path.write_bytes(content)
    indices = read_indices(path)
    assert len(indices) == len(VideoSource(path)) == FRAME_COUNT
    assert None in indices
    assert indices[:25] == list(range(25))
    assert indices[75:] == list(range(75, FRAME_COUNT))


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_variable_frame_rate_has_no_damaged_frames(tmp_path, suffix):
    timestamps = np.cumsum(np.random.default_rng(0).choice([1, 1, 1, 2, 9], 60)).tolist()
    assert read_indices(encode_video(tmp_path / f"clip.{suffix}", "libx264", timestamps)) == list(range(60))


def test_concatenated_transport_streams_yield_every_frame(tmp_path):
    path = encode_video(tmp_path / "clip.ts", "libx264", range(40))
    path.write_bytes(2 * path.read_bytes())
    assert read_indices(path) == 2 * list(range(40))


def test_truncated_mp4_keeps_every_complete_frame_and_its_length(tmp_path):
    path = tmp_path / "clip.mp4"
    write_video(path, map(draw_index, range(40)), 25)
    with av.open(str(path)) as container:
        packet = list(container.demux())[30]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    assert read_indices(path) == [*range(30), *[None] * 10]


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotation_metadata_matches_opencv(tmp_path, degrees):
    path = tmp_path / "clip.mp4"
    write_video(path, [draw_index(5)], 25)
    content = bytearray(path.read_bytes())
    cosine = round(np.cos(np.radians(degrees))) << 16
    sine = round(np.sin(np.radians(degrees))) << 16
    matrix_offset = content.index(b"tkhd") + 44
    content[matrix_offset : matrix_offset + 20] = np.array([cosine, sine, 0, -sine, cosine], ">i4").tobytes()
    path.write_bytes(content)
    (frame,) = VideoSource(path)
    assert frame.array.shape[:2] == ((64, 112) if degrees == 180 else (112, 64))
    np.testing.assert_allclose(frame.array, cv2.VideoCapture(str(path)).read()[1][..., ::-1], atol=4)


@pytest.mark.parametrize(("pixel_format", "shape"), [("gray16le", ()), ("gray12le", ()), ("gbrp16le", (3,))])
def test_high_bit_depth_values_are_exact(tmp_path, pixel_format, shape):
    counts = np.random.default_rng(0).integers(3000, 3100, (16, 32, *shape), np.uint16)
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=32, height=16, pix_fmt=pixel_format)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(counts, format=pixel_format)) + stream.encode(None))
    (frame,) = VideoSource(tmp_path / "clip.mkv")
    np.testing.assert_array_equal(frame.array, counts)


def test_latin1_metadata_is_ignored(tmp_path):
    path = encode_video(tmp_path / "clip.avi", "mjpeg", range(3))
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9\xe9\xe9\xe9"))
    assert read_indices(path) == [0, 1, 2]


@pytest.mark.parametrize(
    ("content", "message"), [(b"", "cannot read the video"), (b"YUV4MPEG2 W10000 H10000 F25:1\n", "The limits are")]
)
def test_unreadable_or_oversized_video_raises_input_error(tmp_path, content, message):
    (tmp_path / "clip.y4m").write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(VideoSource(tmp_path / "clip.y4m"))


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [(*encoding, None) for encoding in ENCODINGS]
    + [(suffix, "libx264", {"x264-params": "open-gop=1:b-adapt=0:scenecut=0"}) for suffix in ("mp4", "avi", "h264")]
    + [("mp4", "libx264", {"x264-params": "intra-refresh=1"}), ("avi", "mpeg4", {"bf": "2"})],
)
def test_random_access_equals_iteration(tmp_path, suffix, codec, options):
    source = VideoSource(encode_video(tmp_path / f"clip.{suffix}", codec, range(42), options))
    expected = [frame.array for frame in source]
    for index in (41, 0, 9, 10, 11, 18, 19, 20, 26, 27, 30, 36):
        np.testing.assert_array_equal(source.read(index).array, expected[index])
    for index in (9, 19, 27):
        np.testing.assert_array_equal([frame.array for frame in source.iter_from(index)], expected[index:])


@pytest.mark.parametrize(("cached_frame_count", "expected_start_indices"), [(9, [20]), (1, [20, 20, 20])])
def test_cached_frames_are_decoded_once_from_their_keyframe(
    tmp_path, monkeypatch, cached_frame_count, expected_start_indices
):
    source = VideoSource(encode_video(tmp_path / "clip.mp4", "libx264", range(40)))
    cache = FrameCache(cached_frame_count * draw_index(0).nbytes)
    start_indices = []
    decode_frames = video_sources.decode_frames

    def record_start(path, timeline, start):
        start_indices.append(start.frame_index)
        return decode_frames(path, timeline, start)

    monkeypatch.setattr(video_sources, "get_frame_cache", lambda: cache)
    monkeypatch.setattr(video_sources, "decode_frames", record_start)
    indices = [25, 22, 28, 25]
    assert [read_index(source.read(index, {22, 25, 28}).array) for index in indices] == indices
    assert start_indices == expected_start_indices
