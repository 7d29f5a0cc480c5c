"""Writes tiny data sets for the tests of `data_pipelines` and of the commands."""

import shutil

import cv2
import numpy as np

IMAGE = np.random.default_rng(0).integers(0, 255, (24, 32, 3), np.uint8)
BOX = [4, 6, 10, 8]
ROW = "4,6,10,8\n"
ABSENT = [np.nan] * 4


def write_files(root, text_by_name):
    for name, text in text_by_name.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())


def write_frames(directory, numbers=(1, 2, 3, 4), image=IMAGE, suffix="png"):
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        cv2.imwrite(str(directory / f"{number:06}.{suffix}"), image)


def write_sequence(directory, rows=ROW * 4, **options):
    write_frames(directory, **options)
    write_files(directory, {"groundtruth.txt": rows})


def write_video(path, frame_count=4, rate=25):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate, IMAGE.shape[1::-1])
    for _ in range(frame_count):
        writer.write(IMAGE)
    writer.release()


def write_envi_cube(path, cube, interleave="bil", extra_lines=""):
    line_count, sample_count, band_count = cube.shape
    axes = {"bsq": (2, 0, 1), "bil": (0, 2, 1), "bip": (0, 1, 2)}[interleave]
    cube.transpose(axes).astype(">f4").tofile(path.with_suffix(".raw"))
    sizes = f"samples = {sample_count}\nlines = {line_count}\nbands = {band_count}"
    path.with_suffix(".hdr").write_text(
        f"ENVI\n{sizes}\ndata type = 4\ninterleave = {interleave}\nbyte order = 1\n{extra_lines}"
    )


def write_rgbt_sequence(root, directories=("visible", "infrared"), annotation="visible.txt", row="30,20,12,24"):
    """Writes a block on black. Thermal frames are 16-bit, half-size and numbered from 8. Pixels encode the index."""
    for directory in directories:
        (root / directory).mkdir(parents=True)
    for index in range(4):
        image = np.zeros((60, 80, 3), np.uint8)
        image[20:44, 30:42] = 0, index, 255
        thermal = 9000 + index + image[::2, ::2, 2].astype(np.uint16)
        cv2.imwrite(str(root / directories[0] / f"v{index}.png"), image)
        cv2.imwrite(str(root / directories[1] / f"i{index + 8}.png"), thermal)
    (root / annotation).write_text(f"{row}\n" * 4)
    return root


def write_masked_sequence(root):
    write_rgbt_sequence(root, ("frames", "unused"), annotation="groundtruth.txt")
    shutil.copytree(root / "frames", root / "frames/masks")
    return root
