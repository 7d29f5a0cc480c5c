"""Logs warnings about inputs that are read repeatedly."""

import logging
from functools import cache


@cache
def warn_once(message: str) -> None:
    """Logs `message` as a warning, unless this process has logged it already."""
    logging.getLogger(__name__).warning(message)
