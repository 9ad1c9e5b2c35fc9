"""Real fleetstack programs on loopback, and the processes that they watch. All is started and ended by a Lab."""

import contextlib
import json
import os
import random
import re
import resource
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("FLEETSTACK_BIN", ROOT / "build/bin"))
TARGETS = Path(os.environ.get("FLEETSTACK_TARGETS", ROOT / "build/targets"))
RUNTIMES = Path(os.environ.get("RUNTIMES", ROOT / "build/runtimes"))
# Only a failure waits this long.
PATIENCE = 60
PORT_CLAIMS = []


def until(condition, what):
    """Returns the condition's first true value."""
    start = time.monotonic()
    while True:
        asked = time.monotonic()
        value = condition()
        if value:
            return value
        now = time.monotonic()
        assert now < start + PATIENCE, f"gave up waiting for {what}"
        # A condition that runs a program would take the CPU from what it waits for.
        time.sleep(max(0.02, min(3 * (now - asked), (now - start) / 4, 1)))


def require(condition, reason):
    """A test that cannot run says so. In CI that is a failure."""
    if not condition:
        import pytest  # the benchmark does without it
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def status_field(pid, key):
    try:
        text = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return None
    return re.search(rf"^{key}:\s*(\S+)", text, re.M)[1]


def thread_states(pid):
    return {status_field(tid, "State") for tid in os.listdir(f"/proc/{pid}/task")} - {None}


def await_rest(pid):
    """Until all threads sleep at once. One look can miss work that passes from thread to thread meanwhile."""
    def look():
        return [(status_field(tid, "State"), status_field(tid, "voluntary_ctxt_switches"))
                for tid in os.listdir(f"/proc/{pid}/task")]
    until(lambda: (first := look()) == look() and {state for state, _ in first} == {"S"}, "every thread to sleep")


def tracer_of(pid):
    return int(status_field(pid, "TracerPid") or 0)


def await_tripwire(pid):
    """For a process that runs already: the tracer sets its breakpoints just after it has attached."""
    def is_set():
        with contextlib.suppress(FileNotFoundError):
            return "perf_event" in Path(f"/proc/{tracer_of(pid)}/maps").read_text()
    until(is_set, "a tripwire")
    until(lambda: status_field(tracer_of(pid), "State") == "S", "the tracer to enable it")


def has_ended(pid):
    return status_field(pid, "State") in (None, "Z", "X") and status_field(pid, "Threads") in (None, "0", "1")


def suspend(pid):
    """SIGSTOP, and its effect: the other threads run on until one has taken the signal."""
    os.kill(pid, signal.SIGSTOP)
    until(lambda: thread_states(pid) <= set("TtZX"), "a process to stop")


def children_of(pid):
    pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
    return [child for child in pids if status_field(child, "PPid") == str(pid) and not has_ended(child)]


def reporters_logging_to(log):
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if os.readlink(f"/proc/{pid}/fd/2") == str(log) and status_field(pid, "Name") == "fleetstack-repo":
                found.append(int(pid))
    return found


def descriptors_of(pid):
    """What they lead to. One that is closed meanwhile is left out."""
    found = set()
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.add(os.readlink(path))
    return found


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def free_port():
    """Not one that the kernel hands out, and claimed against other tests: it stays free while its server is down."""
    lowest = int(Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split()[0])
    for port in random.SystemRandom().sample(range(10000, max(lowest, 20000)), 1000):
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0fleetstack-test-port/{port}")
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        PORT_CLAIMS.append(claim)
        return port
    raise AssertionError("no port is free")


def flatten(frames):
    """The frames, with each folded run once."""
    return [inner for frame in frames for inner in (flatten(frame["frames"]) if "repeat" in frame else [frame])]


def names(frames):
    return [frame["function"] for frame in flatten(frames)]


def depth(frames):
    return sum(f["repeat"] * depth(f["frames"]) if "repeat" in f else f.get("omitted", 1) for f in frames)


class Process(subprocess.Popen):
    """In a process group of its own, with pipes for lines of text and a file for its log."""

    def __init__(self, log_path, arguments, env=None, **options):
        self.log_path = log_path
        options.setdefault("process_group", 0)
        with open(log_path, "w") as log:
            super().__init__([str(word) for word in arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                             stderr=log, text=True, env={**os.environ, **(env or {})}, **options)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def read_line(self):
        return self.stdout.readline().strip()

    def send_line(self, line=""):
        self.stdin.write(f"{line}\n")
        self.stdin.flush()

    def finish(self):
        return self.wait(PATIENCE)

    def kill_group(self):
        """Once it is reaped and its group is empty, its number may be that of another test's group."""
        if self.returncode is None or not Path(f"/proc/{self.pid}").exists():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)

    def stop(self):
        self.terminate()
        return self.finish()


class Webhook(ThreadingHTTPServer):
    """Records each post. It answers with the statuses of `script` in turn, and then with `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = self.server.script.pop(0) if self.server.script else self.server.status
            self.server.calls.append({"headers": self.headers, "raw": body, "status": status,
                                      "arrived": time.monotonic(), **json.loads(body)})
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.calls, self.script, self.status = [], [], 204
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class Aggregator:
    def __init__(self, lab, options, scheme="tcp"):
        self.lab, self.options = lab, options
        self.data = lab.new_path("data")
        self.url = f"{scheme}://127.0.0.1:{free_port()}"
        self.start()

    def start(self):
        """Starts it, or starts it again on the same port."""
        self.process = self.lab.start(BIN / "fleetstack-aggregator", "--data-dir", self.data,
                                      "--listen", self.url, *self.options)

        def listening():
            assert self.process.poll() is None, self.process.log()
            return re.search(r"listening: (\S+)\n", self.process.log())
        self.url = until(listening, "the aggregator to listen")[1]

    def kill(self):
        self.process.kill()
        self.process.finish()

    def cli(self, *arguments, role="reader"):
        return self.lab.run(BIN / "fleetstack", *arguments, "--server", self.url, "--timeout", f"{PATIENCE}s",
                            "--token-file", self.data / f"{role}.token")

    def text(self, *arguments):
        def answered():
            result = self.cli(*arguments)
            return "retention has just thinned this range" not in result.stderr and result  # it says to ask again
        result = until(answered, "retention to let a query finish")
        assert (result.returncode, result.stderr) == (0, ""), (arguments, result.stderr)
        return result.stdout

    def query(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def coverage(self, *filters):
        return self.query("top", "--limit", "1", *filters)["coverage"]

    def await_samples(self, count, *filters):
        until(lambda: self.coverage(*filters)["samples"] >= count, f"{count} samples")

    def functions(self, *filters):
        return {row["function"]: row for row in self.query("top", "--limit", "0", *filters)["functions"]}

    def await_function(self, name, *filters):
        return until(lambda: self.functions(*filters).get(name), f"a sample in {name}")

    def stacks(self, *filters):
        return self.query("stacks", "--limit", "0", *filters)["stacks"]

    def crashes(self, *filters):
        return self.query("crashes", "--limit", "0", *filters)["crashes"]

    def await_crashes(self, count):
        until(lambda: sum(crash["count"] for crash in self.crashes()) >= count, f"{count} crashes")
        return self.crashes()

    def only_crash(self):
        (signature,) = self.await_crashes(1)
        return self.query("crash", signature["id"])

    def agent_command(self, *arguments, state=None, url=None):
        return [BIN / "fleetstack-agent", "--server", url or self.url, "--token-file", self.data / "agent.token",
                "--state-dir", state or self.lab.new_path("state"), *arguments]

    def agent(self, *arguments, state=None, url=None, hz=997, detailed=False, **options):
        """Unless `detailed`, stacks have no kernel or inlined frames, so one place in a target is one stack."""
        if not detailed:
            arguments = ("--no-kernel-frames", "--inlining-limit", 0, *arguments)
        command = self.agent_command("--hz", hz, "--flush", "100ms", *arguments, state=state, url=url)
        return self.lab.start(*command, **options)

    def attach(self, pid, *arguments, **options):
        agent = self.agent("--pid", pid, *arguments, **options)
        until(lambda: tracer_of(pid), "the tracer to attach")
        return agent

    def watch(self, *command, options=(), **settings):
        """Runs a command under an agent to its end, and returns the agent."""
        state = settings.pop("state", None) or self.lab.new_path("state")
        agent = self.agent(*options, "--", *command, state=state, **settings)
        agent.finish()
        # An agent flushes for 5 s at most, which on a busy machine its reporter or the aggregator may outlast.
        if re.search("crashes are still being filed|did not take all in time", agent.log()):
            until(lambda: not reporters_logging_to(agent.log_path), "the reporter to end")
            self.drain(state, settings.get("url"))
        return agent

    def drain(self, state, url=None):
        return self.lab.run(*self.agent_command("--drain", state=state, url=url))


class Nginx:
    """Debian's nginx, with a module that makes a worker crash when it serves /crash."""

    def __init__(self, lab, prefix=(), workers=2):
        site = lab.new_path("site")
        (site / "html").mkdir(parents=True)
        (site / "html/index.html").write_text("".join(f"{number}\n" for number in range(300)))
        self.lab, port = lab, free_port()
        (site / "listen.conf").write_text(f"listen 127.0.0.1:{port};\n")
        config = (ROOT / "deploy/demo/nginx.conf").read_text()
        (site / "nginx.conf").write_text(config.replace("worker_processes 2", f"worker_processes {workers}"))
        self.url = f"http://127.0.0.1:{port}/"
        self.process = lab.start(*prefix, "env", f"LD_PRELOAD={TARGETS}/libfaulty-module.so", os.environ["NGINX"],
                                 "-p", f"{site}/", "-c", "nginx.conf", "-e", "error.log")
        until(lambda: self.get("") and len(self.workers()) == workers, "nginx to serve")

    def get(self, path):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path).read()
        except OSError:
            return None

    def workers(self):
        return children_of(self.process.pid)

    def await_traced(self):
        until(lambda: all(map(tracer_of, [self.process.pid, *self.workers()])), "nginx to be traced")

    def load(self):
        return self.lab.start("wrk", "-t1", "-c8", "-d300", "-H", "Accept-Encoding: gzip", self.url)


class Lab:
    def __init__(self):
        os.umask(0o022)
        resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
        self.dir = Path(tempfile.mkdtemp(prefix="fleetstack-test-"))
        self.dir.chmod(0o755)
        self.processes, self.webhooks, self.cgroups, self.paths = [], [], [], 0
        # No setting of the user's reaches the programs.
        self.env = {"HOME": str(self.dir), "XDG_CONFIG_HOME": "", "FLEETSTACK_SERVER": "",
                    "FLEETSTACK_TOKEN_FILE": "",
                    "LSAN_OPTIONS": f"suppressions={Path(__file__).parent}/leaks.supp:print_suppressions=0"}

    def new_path(self, name):
        self.paths += 1
        return self.dir / f"{name}-{self.paths}"

    def copy(self, target, name=None):
        """A target in a directory of its own, under a name that no other process has unless one is given."""
        folder = self.new_path("copy")
        folder.mkdir()
        return Path(shutil.copy(TARGETS / target, folder / (name or f"t{os.urandom(6).hex()}")))

    def start(self, *arguments, env=None, **options):
        process = Process(self.new_path("log"), arguments, {**self.env, **(env or {})}, cwd=self.dir, **options)
        self.processes.append(process)
        return process

    def run(self, *arguments, env=None, **options):
        return subprocess.run([str(word) for word in arguments], capture_output=True, text=True, cwd=self.dir,
                              timeout=4 * PATIENCE, env={**os.environ, **self.env, **(env or {})}, **options)

    def webhook(self):
        self.webhooks.append(Webhook())
        return self.webhooks[-1]

    def aggregator(self, *options, **settings):
        return Aggregator(self, options, **settings)

    def cgroup(self, *names):
        """A new cgroup of our own in the unified hierarchy, or one below it."""
        mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
        path = Path(next(mount[1] for mount in mounts if mount[2] == "cgroup2"), self.dir.name)
        for name in ("", *names):
            path /= name
            if not path.exists():
                path.mkdir()
                self.cgroups.append(path)
        return path

    def close(self):
        """Ends all that was started. Returns the logs of our own programs."""
        own = [process for process in self.processes if process.args[0].startswith(str(BIN))]
        for process in reversed(self.processes):
            if process in own and process.poll() is None:
                # A clean exit is where leaks show.
                process.send_signal(signal.SIGCONT)
                process.terminate()
                try:
                    process.wait(10)
                except subprocess.TimeoutExpired:
                    pass
            process.kill_group()
            process.wait()
        for process in self.processes:
            process.stdin.close()
            process.stdout.close()
        for webhook in self.webhooks:
            webhook.shutdown()
            webhook.server_close()
        for path in reversed(self.cgroups):
            if path.exists():
                until(lambda: "populated 0" in (path / "cgroup.events").read_text(), "a cgroup to empty")
                path.rmdir()
        logs = [process.log() for process in own]
        shutil.rmtree(self.dir)
        return logs


@contextlib.contextmanager
def open_lab():
    """A Lab for tests, which fail if a sanitizer has had anything to say."""
    require(os.geteuid() == 0, "needs root; run tests/run")
    lab = Lab()
    try:
        yield lab
    finally:
        logs = lab.close()
        print("".join(logs))
    assert not [log for log in logs if re.search(r"Sanitizer|:\d+:\d+: runtime error:", log)]


def in_cgroup(path):
    """Words to put before a command, so that it runs in a cgroup."""
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"', path]
