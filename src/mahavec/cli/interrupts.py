"""Ctrl-C, whatever the threads are doing."""

import os
import signal
import socket
import threading
import time

INTERRUPTED = 130  # As a shell reports it.
_SECONDS_TO_TIDY_UP = 1.0


def end_soon_after_interrupt() -> None:
    """Python hears a signal only between bytecodes, and at its exit waits for every thread.

    So a thread of its own watches. Outputs are renamed into place, and survive any sudden end.
    """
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
