"""Defers SIGINT and SIGTERM, so that a loop can finish its iteration and save its state."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_DEFERRED_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """Raised after a loop has stopped cleanly in response to the signal `signal_number`."""

    def __init__(self, signal_number: int, message: str) -> None:
        super().__init__(message)
        self.signal_number = signal_number


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Records SIGINT and SIGTERM instead of terminating. A second SIGINT raises `KeyboardInterrupt` immediately.

    Yields:
        The list to which received signal numbers are appended. Outside the main thread, which alone can install
        signal handlers, it stays empty.
    """
    received_signals: list[int] = []

    def record_signal(signal_number: int, _frame: object) -> None:
        if signal_number == signal.SIGINT and signal_number in received_signals:
            raise KeyboardInterrupt
        received_signals.append(signal_number)

    is_main_thread = threading.current_thread() is threading.main_thread()
    previous_handlers = {number: signal.signal(number, record_signal) for number in _DEFERRED_SIGNALS if is_main_thread}
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
