"""record.py DIR: runs the tests' programs under a real agent, and keeps what the long runs start from: captures, cores,
spool files, perf maps and texts of /proc. They differ each time, so the short run does without them."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

import dotnet  # noqa: E402
import hoarding  # noqa: E402
import subject_go  # noqa: E402
import subject_jvm  # noqa: E402
import subject_node  # noqa: E402
import subject_php  # noqa: E402
import subject_python  # noqa: E402
import subject_rust  # noqa: E402
from harness import BIN, TARGETS, Lab, children_of, cpu_seconds, until  # noqa: E402
from listings import gcore  # noqa: E402
from sitting import await_asleep  # noqa: E402


class Recording:
    def __init__(self, lab, out):
        self.lab, self.out = lab, out
        for name in ("scenes", "heaps", "cores", "proc", "state/spool"):
            (out / name).mkdir(parents=True)
        self.recorder = out / "recorder.so"
        subprocess.run(["gcc", "-shared", "-fPIC", "-o", self.recorder, Path(__file__).with_name("recorder.c")],
                       check=True)
        fleet = lab.aggregator()
        fleet.kill()  # so that all stays on the spool
        self.fleet = fleet
        shutil.copy(fleet.data / "agent.token", out)

    def death(self, name, *command, env=None, busy=False):
        """A `busy` program is aborted at work, so that its stacks have compiled frames."""
        state, capture = self.lab.new_path("state"), self.out / f"scenes/{name}.capture"
        settings = {"LD_PRELOAD": str(self.recorder), "RECORD_TO": str(capture), **(env or {})}
        agent = self.fleet.agent("--flush", "2s", "--exceptions", "--", "env", "-u", "LD_PRELOAD", *command,
                                 state=state, env=settings, hz=97, detailed=True)
        if busy:
            pid = until(lambda: [pid for pid in children_of(agent.pid) if cpu_seconds(pid) > 1.5], name)[0]
            os.kill(pid, signal.SIGABRT)
        agent.finish()
        until(capture.exists, f"the capture of {name}")
        if busy and Path(f"/tmp/perf-{pid}.map").exists():
            shutil.move(f"/tmp/perf-{pid}.map", f"{capture}.map")
        for batch in [*state.glob("spool/*"), *state.glob("inbox/*.crash")]:
            if batch.stat().st_size < 16 << 10:
                shutil.copy(batch, self.out / "state/spool")


def record_deaths(death):
    for way in ("checkout", "free_twice", "handled"):
        death(f"native-{way}", TARGETS / "crasher", way)
    death("cxx", TARGETS / "thrower", "uncaught")
    death("rust", subject_rust.program("bugs"), "index")
    for way in ("fault", "unlock"):
        death(f"go-{way}", subject_go.program("mixed", "debian"), way)
    death("php", "php8.2", "-n", subject_php.SOURCES / "seesaw.php", busy=True)
    for version, way in zip(subject_python.VERSIONS * 2, ["key", "payment", "key", "payment", "fault"]):
        death(f"python-{version}-{way}", subject_python.interpreter(version), subject_python.SOURCES / "bugs.py", way,
              env=subject_python.ENV)
    for way in ("type", "rejection"):
        death(f"node-{way}", subject_node.NODE, subject_node.SOURCES / "bugs.js", way, "hot")
    death("node-busy", subject_node.NODE, *subject_node.NAMING.split(), "--no-logfile-per-isolate",
          subject_node.SOURCES / "ladder.js", busy=True)
    for version in subject_jvm.JAVAS:
        for way in ("compiled-fault", "wrapped"):
            death(f"jvm-{version}-{way}", *subject_jvm.java(version, "-Xmx16m", "-cp", subject_jvm.JAR),
                  "shop.Doomed", way, TARGETS / "libshop-jni.so")
    for version, way in ((8, "awaited"), (8, "wild"), (10, "reflected"), (10, "inlined")):
        sdk = dotnet.Dotnet(version)
        death(f"dotnet-{version}-{way}", sdk.root / "dotnet", "exec", sdk.compile("Deaths"), way,
              env=dotnet.ENVIRONMENT)


def record_cores(lab, out):
    for mode, size in (("roots", 1), ("thinned", 500)):
        hoarder = hoarding.hoard(lab, mode, size, env={"MALLOC_ARENA_MAX": "2"})
        shutil.move(gcore(lab, hoarder.pid), out / f"heaps/{mode}.core")
    for name in ("stat", "status", "maps", "cgroup", "auxv", "mountinfo"):
        (out / "proc" / name).write_bytes(Path(f"/proc/{hoarder.pid}/{name}").read_bytes()[:4096])
    for program in ("crasher", "crasher-32"):
        process = lab.start(TARGETS / program, "wait")
        await_asleep(process.pid)
        Path(f"/proc/{process.pid}/coredump_filter").write_text("0x10")  # the notes and the files' first pages
        core = gcore(lab, process.pid)
        shutil.copy(core, out / "cores" / program)
        subprocess.run(["zstd", "-q", core, "-o", out / f"cores/{program}.zst"], check=True)


def main():
    out, lab = Path(sys.argv[1]).resolve(), Lab()
    partial = out.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    assert (BIN / "fleetstack-agent").exists(), "the programs are missing; fix: run tests/run --quick"
    try:
        record_deaths(Recording(lab, partial).death)
        record_cores(lab, partial)
    finally:
        lab.close()
    partial.rename(out)


main()
