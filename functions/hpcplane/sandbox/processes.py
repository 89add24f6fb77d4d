"""The sandbox's processes, known by the locks that they hold.

Each leads a process group and holds a lock on the file that has its pid. The kernel drops the
lock when the process ends, so a pid read from a locked file cannot have passed to a stranger.

Run as a program, this waits for the end of its input and then removes a sandbox.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

POLL_SECONDS = 0.02
# The child writes its own pid, so that no death of the parent leaves one unrecorded.
_RECORD_PID = 'echo $$ > "$0" && exec "$@"'
# As `python -m`, but looking for garbage less often: a start makes many objects and drops few.
_RUN_MODULE = (
    "import gc, runpy, sys; gc.set_threshold(50_000); "
    "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)"
)
# Kept until they are stopped, to be reaped then.
_children: dict[Path, subprocess.Popen[bytes]] = {}


@dataclass(frozen=True)
class Service:
    directory: Path
    name: str

    @property
    def log(self) -> Path:
        return self.directory / f"{self.name}.log"

    @property
    def pid_file(self) -> Path:
        return self.directory / f"{self.name}.pid"

    def start(self, module: str, arguments: list[str], environment: Mapping[str, str]) -> None:
        command = [sys.executable, "-c", _RUN_MODULE, module, *arguments]
        with self.pid_file.open("w") as lock, self.log.open("w") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            _children[self.pid_file] = subprocess.Popen(
                ["/bin/sh", "-c", _RECORD_PID, str(self.pid_file), *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env=environment,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def alive(self) -> bool:
        try:
            with self.pid_file.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def stop(self) -> bool:
        """End the process and its workers. They keep nothing, so they get no notice."""
        was_alive = self.alive()
        while self.alive():
            # macOS answers PermissionError for a group that is already dying.
            with contextlib.suppress(ProcessLookupError, PermissionError, FileNotFoundError):
                if pid := self.pid_file.read_text().strip():
                    os.killpg(int(pid), signal.SIGKILL)
            time.sleep(POLL_SECONDS)
        if child := _children.pop(self.pid_file, None):
            child.wait()
        return was_alive


def remove(directory: Path) -> bool:
    """Stop the services of a sandbox and delete its files. True if any was running."""
    stopped = [Service(directory, file.stem).stop() for file in directory.glob("*.pid")]
    for _ in range(50):  # A dying worker may still add a file.
        shutil.rmtree(directory, ignore_errors=True)
        if not directory.exists():
            break
        time.sleep(POLL_SECONDS)
    return any(stopped)


@contextlib.contextmanager
def removed_afterwards(directory: Path) -> Iterator[None]:
    """Remove a sandbox when the block ends or this process dies, however it dies."""
    janitor = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__, str(directory)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    with janitor:
        try:
            yield
        finally:
            remove(directory)


@contextlib.contextmanager
def exclusively(lock_file: Path) -> Iterator[None]:
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


if __name__ == "__main__":
    sys.stdin.read()
    remove(Path(sys.argv[1]))
