"""A virtual environment outside the checkout, with only what the package asks for. It needs the network."""

import shutil
import subprocess
import sys

import pytest

from tests.support.programs import ROOT


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """What .dockerignore lets into a build, as a git repository."""
    source = tmp_path_factory.mktemp("source")
    allowed = [line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    for name in [*allowed, ".gitignore"]:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, source)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-verify", "--message", "Source"]):
        run("git", *command, cwd=source)
    return source


@pytest.fixture(scope="session")
def install(source, tmp_path_factory):
    """Installs from "wheel" or "git", in place of the other, and returns the folder of the programs."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "venv", folder / "venv")
    # The wheel is built from the source archive, so that is shown to be whole too.
    run(sys.executable, "-m", "build", "--outdir", folder, source)
    origins = {"wheel": next(folder.glob("*.whl")), "git": f"git+{source.as_uri()}"}
    pip, installed = folder / "venv/bin/pip", None

    def install(origin):
        nonlocal installed
        if origin != installed:
            run(pip, "uninstall", "--yes", "webhook-inbox")
            run(pip, "install", "--no-compile", "--constraint", source / "constraints.txt", origins[origin])
            installed = origin
        return pip.parent

    yield install
    shutil.rmtree(folder)
