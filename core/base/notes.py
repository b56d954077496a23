"""What work says as it goes: doubts about its input as warnings, and time estimates as information."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

logger = logging.getLogger("panoroam")


@contextmanager
def hearing_notes(hear: Callable[[int, str], None]) -> Iterator[None]:
    """Pass on each note's level and text."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            hear(record.levelno, record.getMessage())

    handler, level = Handler(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
