"""Ctrl-C, from the program's first moment and whatever the threads are doing."""

import os
import signal
import time
from collections.abc import Callable
from types import FrameType

INTERRUPTED = 130  # A shell gives Ctrl-C the same status.
_SECONDS_TO_TIDY_UP = 1.0


class _Interruptible:
    """The block in which Ctrl-C is an exception, so that drafts are removed and notes are given.

    Outside it there is nothing to tidy up, and nobody to catch an exception.
    """

    under_way = False

    def __enter__(self) -> None:
        self.under_way = True

    def __exit__(self, *_: object) -> None:
        self.under_way = False


WORK = _Interruptible()


def hear_interrupts() -> None:
    """Outputs are renamed into place, and survive any sudden end."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A shell may ignore it.
        signal.signal(signal.SIGINT, _interrupt)
        _end_soon_after_interrupt()


def finish_on_signal(finish: Callable[[], None]) -> list[int]:
    """Ctrl-C or SIGTERM then calls `finish`, and a second one ends the program.

    The list gets the signal that came.
    """
    heard = list[int]()

    def hear(number: int, _frame: FrameType | None) -> None:
        if heard:
            os._exit(128 + number)
        heard.append(number)
        finish()

    signal.set_wakeup_fd(-1)
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, hear)
    return heard


def _interrupt(_signal: int, frame: FrameType | None) -> None:
    # A module that is being imported may print the exception, or turn it into another.
    while frame is not None and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if WORK.under_way and frame is None:
        raise KeyboardInterrupt
    os._exit(INTERRUPTED)


def _end_soon_after_interrupt() -> None:
    """Python hears a signal only between bytecodes, so a thread of its own watches too."""
    import socket
    import threading

    listener, speaker = socket.socketpair()
    speaker.setblocking(False)
    signal.set_wakeup_fd(speaker.fileno(), warn_on_full_buffer=False)

    def watch() -> None:
        with listener, speaker:
            while signal.SIGINT not in listener.recv(64):
                pass
            time.sleep(_SECONDS_TO_TIDY_UP)
            os._exit(INTERRUPTED)

    threading.Thread(target=watch, daemon=True).start()
