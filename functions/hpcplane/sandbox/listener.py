"""A loopback socket that only its own user and root can connect to.

The emulators take well-known dummy credentials and run whatever code they are sent, and people try
them on login nodes that they share.
"""

import os
import socket
import struct
from itertools import chain
from typing import Any

import psutil

# From Linux's sock_diag(7): a request for one TCP socket, by its two ends, and the answer.
_NETLINK_SOCK_DIAG, _BY_FAMILY, _REQUEST = 4, 20, 1
_QUESTION = struct.Struct("=IHHII BBxxI 2s2s16s16sIQ")
_ANSWER = struct.Struct("=4xH74xII")
_ANY_STATE, _NO_COOKIE = 2**32 - 1, 2**64 - 1


class PrivateListener(socket.socket):
    def __init__(self, port: int = 0) -> None:
        super().__init__(fileno=socket.create_server(("127.0.0.1", port), backlog=256).detach())
        # Only Linux says whose a connection is. Elsewhere it is sought among our processes.
        self._asks_kernel = _user_at(self.getsockname(), ("0.0.0.0", 0)) is not None
        self._callers: set[psutil.Process] = set()

    def accept(self) -> tuple[socket.socket, Any]:
        connection, peer = super().accept()
        if not self._is_ours(peer):
            connection.close()
            raise ConnectionAbortedError("It is another user's")
        return connection, peer

    def _is_ours(self, peer: tuple[str, int]) -> bool:
        if self._asks_kernel:
            return _user_at(peer, self.getsockname()) in (0, os.geteuid())
        # Earlier callers come first, since a look at every process is slow.
        for process in chain([*self._callers], psutil.process_iter()):
            try:
                mine = process.uids().effective == os.geteuid()
                held = process.net_connections("tcp") if mine else []
            except psutil.Error:
                self._callers.discard(process)
                continue
            if any(_ends(each) == [peer, self.getsockname()] for each in held):
                self._callers.add(process)
                return True
        return False


def _ends(connection: Any) -> list[tuple[str, int]]:
    """A dual-stack client has IPv4 addresses in IPv6's form."""
    ends = filter(None, (connection.laddr, connection.raddr))
    return [(host.removeprefix("::ffff:"), port) for host, port in ends]


def _user_at(near: tuple[str, int], far: tuple[str, int]) -> int | None:
    """The owner of the socket with these two ends. None if it has closed, or cannot be known."""
    ports = (port.to_bytes(2, "big") for _, port in (near, far))
    hosts = (socket.inet_aton(host) for host, _ in (near, far))
    header = _QUESTION.size, _BY_FAMILY, _REQUEST, 0, 0
    sought = socket.AF_INET, socket.IPPROTO_TCP, _ANY_STATE, *ports, *hosts, 0, _NO_COOKIE
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.send(_QUESTION.pack(*header, *sought))
            kind, user, inode = _ANSWER.unpack_from(kernel.recv(4096))
    except (AttributeError, OSError, struct.error):
        return None
    # A socket that has closed has no inode, and is reported as root's.
    return int(user) if kind == _BY_FAMILY and inode else None
