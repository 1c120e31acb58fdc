"""Commands in processes of their own, which are forked from one that has imported the library.

That spares each some seconds. A test of the start itself, or of what is imported, uses
`subprocess`.
"""

import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path
from subprocess import CompletedProcess


class Forked:
    """As much of `Popen` as the tests use. `before` is Python that runs first, to set a trap."""

    def __init__(self, *arguments, before="", env=None, cwd=None):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tests.warm"])
        reader, writer = context.Pipe(duplex=False)
        self._errors = tempfile.NamedTemporaryFile("r")  # noqa: SIM115
        place = (cwd or Path.cwd(), dict(env or os.environ), writer, self._errors.name)
        self._process = context.Process(
            target=_run, args=(list(map(str, arguments)), before, *place)
        )
        self._process.start()
        self.pid, self.stdout = self._process.pid, os.fdopen(os.dup(reader.fileno()))
        reader.close()
        writer.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._process.join()
        self.stdout.close()
        self._errors.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, "it is still running"
        return self.returncode

    def errors(self):
        self._errors.seek(0)
        return self._errors.read()

    def communicate(self, timeout=None):
        if timeout:
            self.wait(timeout)
        output = self.stdout.read()
        self.wait()
        return output, self.errors()


def run_forked(*arguments, **options):
    with Forked(*arguments, **options) as process:
        output, errors = process.communicate()
    return CompletedProcess(arguments, process.returncode, output, errors)


def _run(arguments, before, folder, environment, output, errors):
    from mahavec.cli import main

    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(output.fileno(), 1)
    os.dup2(os.open(errors, os.O_WRONLY | os.O_APPEND), 2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.argv = ["mahavec", *arguments]
    exec(before, {})
    # The inherited streams remember what kind of file they wrote to.
    sys.stdout, sys.stderr = (os.fdopen(n, "w", buffering=1, closefd=False) for n in (1, 2))
    main()
