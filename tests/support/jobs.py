"""Jobs for worker processes, which must be able to import them."""

import os
import signal
import time

SECRET = "MRN77341"


def own_id(_):
    return os.getpid()


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def hang(_):
    time.sleep(3600)


def fail(_):
    raise ValueError(SECRET)
