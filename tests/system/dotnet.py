"""The C# programs of tests/targets/dotnet, compiled by the real SDK for one version of .NET."""

import fcntl
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

from harness import ROOT, TARGETS, require
from sitting import NOBODY

SOURCES = ROOT / "tests/targets/dotnet"
# Nothing here helps the agent. The first does without the ICU library.
ENVIRONMENT = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_CLI_TELEMETRY_OPTOUT": "1"}


def pipe_threads(pid):
    """One serves the diagnostics socket, and each event session has one."""
    found = set()
    for thread in os.listdir(f"/proc/{pid}/task"):
        try:
            if Path(f"/proc/{pid}/task/{thread}/comm").read_text() == ".NET EventPipe\n":
                found.add(thread)
        except OSError:
            pass
    return found


def sessions(pid):
    return len(pipe_threads(pid)) - 1


def line_with(source, text):
    (number,) = [number for number, line in enumerate((SOURCES / source).read_text().splitlines(), 1) if text in line]
    return number


def in_container(lab, dotnet, name, *arguments):
    """As another user, with PIDs of its own, and from a private /tmp that hides the files from the host."""
    require(lab.run("unshare", "--pid", "--fork", "--mount-proc", "true").returncode == 0, "needs namespaces")
    script = ('mount -t tmpfs none /mnt && mkdir /mnt/dotnet && mount --bind "$0" /mnt/dotnet && cp -r "$1" /mnt/app '
              '&& mount -t tmpfs none /tmp && cd / && shift && exec "$@"')
    return ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child", "sh", "-c", script, dotnet.root,
            dotnet.install(lab, name).parent, *NOBODY, *dotnet.environment(lab, TMPDIR="/tmp"), "/mnt/dotnet/dotnet",
            "exec", f"/mnt/app/{name}.dll", *arguments]


class Dotnet:
    def __init__(self, version):
        root = os.environ.get(f"DOTNET_{version}")
        require(root, f"needs .NET {version}, named by DOTNET_{version}; install its SDK or micromamba, and run "
                "tests/run")
        self.version, self.root = version, Path(root)

    def newest(self, folder):
        """The folder of the newest release of this major version."""
        return max(self.root.glob(f"{folder}/{self.version}.*"),
                   key=lambda path: [int(part) for part in path.name.split("-")[0].split(".")])

    def compile(self, name, *options):
        """NAME.cs as NAME.dll, optimised and with a portable PDB unless `options` for the compiler say otherwise."""
        source = SOURCES / f"{name}.cs"
        key = hashlib.sha256(repr((source.read_bytes(), options, self.newest("sdk"))).encode()).hexdigest()[:12]
        folder = TARGETS / f"net{self.version}/{name}-{key}"
        folder.mkdir(parents=True, exist_ok=True)
        config = folder / f"{name}.runtimeconfig.json"
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not config.exists():
                self.run_compiler(source, folder, options)
        return folder / f"{name}.dll"

    def run_compiler(self, source, folder, options):
        is_web = "Microsoft.AspNetCore" in source.read_text()
        frameworks = ["Microsoft.NETCore.App", *["Microsoft.AspNetCore.App"] * is_web]
        references = [f"-r:{path}" for framework in frameworks
                      for path in self.newest(f"packs/{framework}.Ref").glob("ref/*/*.dll")]
        result = subprocess.run(
            [self.root / "dotnet", "exec", self.newest("sdk") / "Roslyn/bincore/csc.dll", "-nologo", "-noconfig",
             "-nostdlib", "-warnaserror+", "-nowarn:1701", "-optimize+", "-unsafe", "-debug:portable", *references,
             *options, f"-out:{folder / source.stem}.dll", source],
            env={**os.environ, **ENVIRONMENT}, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        config = {"runtimeOptions": {"framework": {"name": frameworks[-1], "version": f"{self.version}.0.0"}}}
        (folder / f"{source.stem}.runtimeconfig.json").write_text(json.dumps(config))

    def install(self, lab, name, *options):
        """A copy of the compiled program that any user can read, with the native library that it may call."""
        folder = Path(shutil.copytree(self.compile(name, *options).parent, lab.new_path("app")))
        shutil.copy(TARGETS / "libinterop.so", folder)
        return folder / f"{name}.dll"

    def environment(self, lab, **settings):
        """Words to put before a command. A killed process leaves its socket behind, so that goes into the lab."""
        settings = {**ENVIRONMENT, "TMPDIR": lab.dir, **settings}
        return ["env", *(f"{key}={value}" for key, value in settings.items())]

    def command(self, lab, name, *arguments, options=(), **settings):
        """The words that run NAME.cs, with `settings` in its environment."""
        return [*self.environment(lab, **settings), self.root / "dotnet", "exec", self.install(lab, name, *options),
                *arguments]

    def publish(self, lab, name, form):
        """The program of NAME.cs as an "apphost", "self-contained", "single-file" or "compressed" application."""
        folder = self.install(lab, name).parent
        hosts = self.newest("packs/Microsoft.NETCore.App.Host.*") / "runtimes"
        is_packed = form in ("single-file", "compressed")
        if form != "apphost":
            framework = self.newest("shared/Microsoft.NETCore.App")
            native = [] if is_packed else [*framework.glob("*.so"), framework / "createdump",
                                           self.newest("host/fxr") / "libhostfxr.so"]
            for path in [*framework.glob("*.dll"), *native]:
                shutil.copy(path, folder)
            included = [{"name": "Microsoft.NETCore.App", "version": framework.name}]
            (folder / f"{name}.runtimeconfig.json").write_text(json.dumps({"runtimeOptions": {
                "includedFrameworks": included}}))
        library = self.newest("sdk") / "Microsoft.NET.HostModel.dll"
        packer = self.install(lab, "Packer", f"-r:{library}")
        shutil.copy(library, packer.parent)
        output = lab.new_path("packed") if is_packed else folder
        result = lab.run(*self.environment(lab), self.root / "dotnet", "exec", packer,
                         next(hosts.glob(f"*/native/{'singlefilehost' if is_packed else 'apphost'}")), folder, name,
                         *[output, form] * is_packed)
        assert result.returncode == 0, result.stderr
        for loose in [f"{name}.pdb", "libinterop.so"] * is_packed:
            shutil.copy(folder / loose, output)
        return output / name
