"""Finds a program on this machine, or fetches it from conda-forge into an ignored folder."""

import asyncio
import atexit
import fcntl
import os
import shutil
import stat
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]


@cache
def program(name, package):
    # Debian keeps PostgreSQL's server programs off the path.
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    if found := shutil.which(name, path=os.pathsep.join([*debian, *os.get_exec_path()])):
        return Path(found).resolve() if name == "initdb" else Path(found)
    return fetched(package) / "bin" / name


def fetched(package):
    """The prefix that holds the conda-forge package."""
    home = _home()
    home.mkdir(exist_ok=True)
    prefix = home / package
    with open(home / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / "complete").exists():
            asyncio.run(_install(package, prefix))
            (prefix / "complete").touch()
    return prefix


@cache
def _home():
    # As root, PostgreSQL runs as `nobody`, who may not be let into the checkout.
    is_open = all(folder.stat().st_mode & stat.S_IXOTH for folder in [ROOT, *ROOT.parents])
    if os.geteuid() or is_open:
        return ROOT / ".servers"
    home = Path(tempfile.mkdtemp(prefix="inbox-servers-"))
    home.chmod(0o755)
    atexit.register(shutil.rmtree, home)
    return home


async def _install(package, prefix):
    import rattler

    records = await rattler.solve(
        ["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, prefix, show_progress=False)
