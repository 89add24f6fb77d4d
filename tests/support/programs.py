import os
import shutil

import pytest


def program(*names):
    """The first of these on PATH. Without one the test is skipped, but in CI it fails."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on PATH")
    return None
