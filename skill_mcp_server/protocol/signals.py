"""Receives the signals that ask a server to stop."""

import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio


@contextmanager
def stop_signals() -> Iterator[AsyncIterator[signal.Signals]]:
    """Yields SIGINT, SIGTERM and SIGHUP as they arrive, where they would otherwise end the process at once."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    # `nohup` has SIGHUP ignored, so that the server outlives its terminal.
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    try:
        with anyio.open_signal_receiver(*numbers) as signals:
            yield signals
    finally:
        # A terminal that closes can send it twice, and the second must not cut the clean-up short.
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
