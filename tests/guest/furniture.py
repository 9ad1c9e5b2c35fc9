"""Each adds a runtime and its programs to a guest's image, and returns the files whose libraries are needed too."""

import shutil

import subject_go
import subject_rust
from dotnet import Dotnet
from harness import ROOT, TARGETS


def add_python(root):
    shutil.copytree("/usr/lib/python3.11/encodings", root / "usr/lib/python3.11/encodings",
                    ignore=shutil.ignore_patterns("cp*", "iso*", "mac*"))
    (root / "usr/lib/python3.11/lib-dynload").mkdir()
    for file in ["/usr/bin/python3.11", TARGETS / "ledger.abi3.so", ROOT / "tests/targets/python/seesaw.py"]:
        shutil.copy(file, root / "bin")
    return ["/usr/bin/python3.11"]


def add_rust(root):
    """The programs `unwinder` and `aborter`, which differ in what a panic does."""
    builds = {"unwinder": [], "aborter": [subject_rust.ABORT]}
    return [shutil.copy(subject_rust.program("bugs", *options), root / "bin" / name)
            for name, options in builds.items()]


def add_go(root):
    return [shutil.copy(subject_go.program("mixed", "debian"), root / "bin/mixed")]


def add_dotnet(root, versions, program):
    """The runtime of each version as /netVERSION, with the program in its folder "app"."""
    for version in versions:
        dotnet, home = Dotnet(version), root / f"net{version}"
        for folder in map(dotnet.newest, ["host/fxr", "shared/Microsoft.NETCore.App"]):
            shutil.copytree(folder, home / folder.relative_to(dotnet.root))
        shutil.copytree(dotnet.compile(program).parent, home / "app")
        shutil.copy(dotnet.root / "dotnet", home)
        shutil.copy(TARGETS / "libinterop.so", home / "app")
    return [*root.glob("net*/dotnet"), *root.glob("net*/shared/*/*/libcoreclr.so")]
