"""Receives the signals that ask a server to stop."""

import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio


@contextmanager
def stop_signals() -> Iterator[AsyncIterator[signal.Signals]]:
    """Yields SIGINT, SIGTERM and SIGHUP as they arrive, where they would otherwise end the process at once."""
    assert sys.platform != "win32"
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # `nohup` asks the server to outlive its terminal.
        numbers.append(signal.SIGHUP)
    try:
        with anyio.open_signal_receiver(*numbers) as signals:
            yield signals
    finally:
        # A terminal that closes can send it twice, and the second must not cut the clean-up short.
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
