"""Starts the gateway and other people's programs on loopback, and stops them after each test.

Run with `pytest gateway/tests/interop` after `cargo build -p gateway`. GATEWAY names another binary.
"""

from collections.abc import Iterator
from pathlib import Path

import pytest
from rig import Rig


@pytest.fixture
def rig(tmp_path: Path) -> Iterator[Rig]:
    rig = Rig(tmp_path)
    yield rig
    rig.close()
