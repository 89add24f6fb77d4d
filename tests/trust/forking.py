"""Trying something on a copy of the whole process, which costs far less than building it again."""

import gc
import logging
import os
import pickle
import traceback


def in_child(work):
    """What `work()` returns in a fork. Whatever it raises becomes an AssertionError here."""
    child, pipe = fork()
    if child == 0:
        report(pipe, work)
    return collect(child, pipe)


def fork():
    """The child's pid, or 0 in the child, and this side's end of a pipe between them."""
    gc.freeze()  # Or the child's collector would copy every page.
    reading, writing = os.pipe()
    child = os.fork()
    os.close(writing if child else reading)
    if child == 0:
        logging.disable()
    return child, reading if child else writing


def report(pipe, work):
    """Ends the child."""
    try:
        try:
            answer = (work(), None)
        except BaseException:
            answer = (None, traceback.format_exc(limit=-6))
        with open(pipe, "wb") as file:
            pickle.dump(answer, file)
    finally:
        os._exit(0)


def collect(child, pipe):
    with open(pipe, "rb") as file:
        result, failure = pickle.load(file)
    os.waitpid(child, 0)
    if failure:
        raise AssertionError(failure)
    return result
