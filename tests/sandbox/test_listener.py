"""Where the kernel does not say whose a connection is, as on macOS."""

import os
import socket
from unittest.mock import patch

import pytest

from hpcplane.sandbox.listener import PrivateListener


def test_only_a_process_of_the_same_user_is_answered():
    with patch("hpcplane.sandbox.listener._user_at", return_value=None):
        listener = PrivateListener()
    with listener:
        for _ in ("a new caller", "one that is known"):
            with socket.create_connection(listener.getsockname()) as client:
                connection, peer = listener.accept()
                connection.close()
                assert peer == client.getsockname()
        with (
            socket.create_connection(listener.getsockname()),
            patch("os.geteuid", return_value=os.geteuid() + 1),
            pytest.raises(ConnectionAbortedError),
        ):
            listener.accept()
