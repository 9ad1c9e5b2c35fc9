import os
import subprocess
from pathlib import Path

import pytest
from debian import relations
from harness import open_lab, require


@pytest.fixture
def lab():
    with open_lab() as lab:
        yield lab


@pytest.fixture
def packages():
    """Each .deb by its package's name."""
    require(os.environ.get("PACKAGES"), "needs the Debian packages in PACKAGES; run tests/deploy/run")
    return {path.name.partition("_")[0]: path for path in sorted(Path(os.environ["PACKAGES"]).glob("*.deb"))}


@pytest.fixture
def dependencies(packages):
    return [relation for path in packages.values()
            for relation in relations(subprocess.check_output(["dpkg-deb", "-f", path, "Depends"], text=True))]
