"""What the place of a source file adds to a kernel's key."""

from __future__ import annotations

import os
import re

from .keyed import root_of

# Inductor names a file by a hash of its text, which has the GPU's index, and so differs by rank.
INDUCTOR_FILE = re.compile(r"/[a-z0-9]{2}/c[a-z0-9]{51}\.py$")


def keyed_path(path: str) -> str:
    """The path of a source file, without the parts that differ between one job and the next.

    A kernel has its file's path in its line tables, and in the messages of its assertions.
    """
    if os.environ.get("KCACHE_EXACT_PATHS"):
        return path
    if INDUCTOR_FILE.search(path):
        return "<inductor>"
    folder = os.path.dirname(path)
    root = root_of(folder)
    # A file in a temporary folder often has a random name too.
    return "<temporary>" if root and root == folder and not root.endswith("-packages") else path[len(root) :]
