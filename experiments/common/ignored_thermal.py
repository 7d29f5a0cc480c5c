"""The warning for a model that ignores the thermal frames of its input."""


def format_ignored_thermal(consumer: str, sequence_names: list[str], alternatives: list[str]) -> str:
    """Returns the warning.

    Args:
        consumer: The model or the command that takes no thermal frames.
        sequence_names: The sequences that have thermal frames. It must not be empty.
        alternatives: The models that use thermal frames.
    """
    return (
        f"{consumer} takes no thermal frames, so those of {len(sequence_names)} sequence(s), such as "
        f"{sequence_names[0]}, are ignored. These models use them: {', '.join(alternatives)}"
    )
