"""Prometheus's own checker. conda-forge's `prometheus` comes without it, and Debian's has it."""

import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest

from tests.support.programs import ROOT

_UNPACKED = ROOT / ".servers" / "promtool"


def promtool(*arguments, input=None):
    if not (program := _find()):
        pytest.skip("promtool is not on the path, and apt could not download it; it comes with Prometheus")
    done = subprocess.run([program, *arguments], input=input, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr


@cache
def _find():
    if found := shutil.which("promtool"):
        return found
    # Later releases of Debian have a package for it alone.
    for package in ("promtool", "prometheus"):
        if not _UNPACKED.exists():
            with suppress(OSError, subprocess.SubprocessError), tempfile.TemporaryDirectory() as folder:
                _unpack(package, Path(folder))
    return _UNPACKED if _UNPACKED.exists() else None


def _unpack(package, folder):
    """Needs no root, and installs nothing."""
    options = {"cwd": folder, "check": True, "capture_output": True, "timeout": 300}
    subprocess.run(["apt-get", "download", package], **options)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), "."], **options)
    _UNPACKED.parent.mkdir(exist_ok=True)
    shutil.move(folder / "usr/bin/promtool", _UNPACKED)
