"""The split into training and validation videos."""

from data_pipelines.datasets.selection import find_training_videos, split_validation_videos


def test_validation_split_is_a_tenth(clips):
    videos = find_training_videos(clips / "rgb")
    training, validation = split_validation_videos(videos)
    assert len(validation) == 1
    assert sorted(video.name for video in training + validation) == [video.name for video in videos]


def test_validation_split_is_independent_of_order(clips):
    videos = find_training_videos(clips / "rgb")
    assert split_validation_videos(videos[::-1]) == split_validation_videos(videos)


def test_nine_videos_have_no_validation_split(clips):
    assert split_validation_videos(find_training_videos(clips / "rgb")[:9])[1] == []
