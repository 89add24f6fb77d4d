"""A strict cloud with its durations at zero, served on loopback, that notes when it is called."""

import itertools
import logging
import threading
import time
from collections import Counter

from werkzeug.serving import make_server

from hpcplane.sandbox.cloud import ApiError, StrictCloud
from hpcplane.sandbox.cloud.server import create_app

# The provider's shortest pause between two polls.
SHORTEST_WAIT_SECONDS = 0.1


class WatchedCloud:
    def __init__(self):
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self._seeds = itertools.count()
        self.empty()
        self._server = make_server("127.0.0.1", 0, lambda *wsgi: self._app(*wsgi), threaded=True)
        self.endpoint = f"http://127.0.0.1:{self._server.port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def empty(self):
        self._cloud = StrictCloud(time_scale=0, page_size=None, seed=next(self._seeds))
        self._cloud.interceptors.append(self._note)
        self._app = create_app(self._cloud)
        self.timeline = []
        # Operations that the cloud lacks. A failure that they cause is not the tool's.
        self.lacking = set()

    def _note(self, call, proceed):
        self.timeline.append((time.monotonic(), call))
        try:
            return proceed()
        except ApiError as error:
            if error.code == "NotImplemented":
                self.lacking.add(call.operation)
            raise

    def at_call(self, number, act):
        """Run `act` when that call has taken effect and its caller has not heard yet.

        A create's calls vary a little in number, so its last call counts as any later one.
        """
        numbers, done = itertools.count(1), threading.Event()

        def intercept(call, proceed):
            last = call.operation == "DescribeJobQueues" and self.census()["job_queue"]
            chosen = next(numbers) == number or last
            try:
                return proceed()
            finally:
                if chosen and not done.is_set():
                    act()
                    done.set()

        self._cloud.interceptors.append(intercept)
        return done

    def inventory(self):
        return self._cloud.inventory()

    def census(self):
        return Counter(item.type for item in self.inventory())


def silent_seconds(timeline):
    """The silences between calls, from the first write on. The cloud is never the cause."""
    since_write = itertools.dropwhile(lambda entry: not entry[1].writes, timeline)
    gaps = (later - earlier for (earlier, _), (later, _) in itertools.pairwise(since_write))
    return sum(gap for gap in gaps if gap >= SHORTEST_WAIT_SECONDS)
