"""What work says as it goes: doubts about its input as warnings, and time estimates as information."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("panoroam")


@contextmanager
def hearing_notes(hear: Callable[[int, str], None], least: int = logging.INFO) -> Iterator[None]:
    """Pass on each note's level and text."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            hear(record.levelno, record.getMessage())

    handler, level = Handler(least), logger.level
    logger.addHandler(handler)
    logger.setLevel(min(least, logger.getEffectiveLevel()))
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
