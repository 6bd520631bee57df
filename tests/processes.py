"""Real processes that start at once: each is forked from a server that has imported torch, and has no threads."""

import multiprocessing
import os
import signal
from contextlib import contextmanager

from loopdesign.commands.app import app

PATIENCE_SECONDS = 120
_PRELOAD = [
    "loopdesign.planning.planner",
    "loopdesign.server.worker",
    "loopdesign_plugins.sheet",
    "loopdesign_plugins.command",
    "loopdesign_plugins.folder",
    "loopdesign_plugins.http",
    "loopdesign_plugins.mqtt",
    "loopdesign_plugins.sila2",
]


def warm_processes():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, *_PRELOAD])
    return context


@contextmanager
def forked(target, *arguments):
    process = warm_processes().Process(target=_begin, args=(dict(os.environ), target, arguments))
    process.start()
    try:
        yield process
    finally:
        process.kill()
        process.join()


def _begin(environment, target, arguments):
    # The server's environment is that of the test that started it, and in the background it ignores Ctrl-C.
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    target(*arguments)


def command(*arguments):
    """A target that runs a command line."""
    app([*map(str, arguments)])
