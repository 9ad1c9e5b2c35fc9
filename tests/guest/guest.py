"""A Linux guest under QEMU, with no network, for all that would change a setting of the whole host."""

import base64
import gzip
import os
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path

from harness import BIN, PATIENCE, TARGETS, Aggregator, require, until

STATE = "/var/lib/fleetstack/agent"
PROGRAMS = ["crasher", "crasher-32", "crasher-static", "thrower", "thrower-32", "burner", "waiter", "waiter-32",
            "grower", "hoarder-stripped"]
JOURNAL = ["/lib/systemd/systemd-journald", "/bin/journalctl", "/usr/bin/systemd-cat"]
FILES = {"etc/passwd": "root:x:0:0::/:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n", "etc/machine-id": "1" * 32 + "\n"}


def make_bare_root(root, targets, furnish):
    for folder in ["bin", "proc", "sys", "dev", "tmp", "run", "etc/sysctl.d"]:
        (root / folder).mkdir(parents=True)
    (root / "tmp").chmod(0o1777)
    for name, text in FILES.items():
        (root / name).write_text(text)
    shutil.copy(Path(__file__).parent / "init", root)
    programs = [os.environ["BUSYBOX"], *BIN.iterdir(), *(TARGETS / name for name in targets), *JOURNAL,
                "/usr/bin/flock"]
    for program in programs:
        shutil.copy(program, root / "bin")
    subprocess.run(["strip", "--strip-debug", *(root / "bin").glob("fleetstack*")], check=True)
    programs += furnish(root)
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    for library in set(re.findall(r"(/\S+) \(0x", listing)):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    (root / "etc/ld.so.conf").write_text("/lib32\n/usr/lib32\n")
    subprocess.run(["/sbin/ldconfig", "-r", root], check=True)


def make_image(root, image):
    shutil.copy(Path(__file__).parent / "serve", root)
    with open(image, "wb") as archive:
        subprocess.run("find . | cpio -o -H newc -R 0:0 --quiet", shell=True, cwd=root, stdout=archive, check=True)


class Guest:
    def __init__(self, lab, programs=PROGRAMS, furnish=lambda root: []):
        """`furnish` adds files to the image's folder, and returns those whose libraries are needed too."""
        self.boot(lab, lambda root: make_bare_root(root, programs, furnish))

    def boot(self, lab, make_root):
        require(shutil.which("qemu-system-x86_64") and os.environ.get("GUEST_KERNEL") and os.environ.get("BUSYBOX"),
                "needs QEMU, a kernel named by GUEST_KERNEL and a static BUSYBOX; run tests/run")
        root, image, self.console = lab.new_path("root"), lab.new_path("initrd"), lab.new_path("console")
        make_root(root)
        make_image(root, image)
        self.port, theirs = socket.socketpair()
        self.port.settimeout(4 * PATIENCE)
        self.qemu = lab.start(
            "qemu-system-x86_64", "-accel", "tcg", "-cpu", "qemu64", "-smp", "2", "-m", "1024", "-nic", "none",
            "-display", "none", "-monitor", "none", "-no-reboot", "-serial", f"file:{self.console}",
            "-chardev", f"socket,id=port,fd={theirs.fileno()}", "-serial", "chardev:port",
            "-kernel", os.environ["GUEST_KERNEL"], "-initrd", image,
            "-append", "console=ttyS0 panic=-1 loglevel=3 mitigations=off no_timer_check", pass_fds=[theirs.fileno()])
        theirs.close()
        self.answers = self.port.makefile()
        assert self.answers.readline().strip() == "ready", self.qemu.log() + self.console.read_text(errors="replace")

    def run(self, script):
        self.port.sendall(base64.b64encode(script.encode()) + b"\n")
        answer = self.answers.readline().split()
        assert len(answer) == 3, self.console.read_text(errors="replace")
        output, errors = (gzip.decompress(base64.b64decode(part)).decode(errors="replace") for part in answer[1:])
        return subprocess.CompletedProcess(script, int(answer[0]), output, errors)

    def sh(self, script):
        """Its output. It must succeed."""
        result = self.run(script)
        assert result.returncode == 0, f"{script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    def start(self, command, log="/dev/null"):
        """Its PID. `reset` ends it."""
        return int(self.sh(f"setsid {command} >{log} 2>&1 & echo $! | tee -a /tmp/started"))

    def await_success(self, script):
        return until(lambda: (result := self.run(script)).returncode == 0 and [result.stdout], script)[0].strip()

    def stop(self, pid):
        self.sh(f"kill {pid}")
        self.await_success(f"! grep -qs '^State:.[^Z]' /proc/{pid}/status")

    def sysctls(self):
        return self.sh("sysctl -n kernel.core_pattern kernel.core_pipe_limit fs.suid_dumpable").splitlines()

    def reset(self):
        self.sh("""touch /tmp/started; for pid in $(cat /tmp/started); do kill -9 -$pid 2>/dev/null; done
                   sysctl -qw fs.suid_dumpable=0 kernel.core_pattern=core kernel.core_pipe_limit=0
                   rm -rf /tmp/started /work /var /etc/fleetstack /etc/sysctl.d/* /run/*; mkdir -m 777 /work""")


class GuestFleet(Aggregator):
    """An aggregator in the guest, and its agents."""

    def __init__(self, guest):
        self.guest = guest
        guest.start("fleetstack-aggregator --data-dir /work/data --listen ipc:///work/socket", "/work/aggregator.log")
        guest.await_success("grep -q listening /work/aggregator.log")

    def cli(self, *arguments, role="reader"):
        words = shlex.join(map(str, arguments))
        return self.guest.run(f"fleetstack {words} --server ipc:///work/socket --timeout {PATIENCE}s "
                              f"--token-file /work/data/{role}.token")

    def agent_words(self, options, state=STATE):
        return (f"fleetstack-agent --server ipc:///work/socket --token-file /work/data/agent.token "
                f"--state-dir {state} --flush 500ms {options}")

    def agent(self, options, state=STATE):
        log = f"/work/agent-{os.urandom(4).hex()}.log"
        pid = self.guest.start(self.agent_words(options, state), log)
        self.guest.await_success(f"grep -q 'info started' {log}")
        return pid

    def drain(self, state=STATE):
        """Once no handler is at work, sends all that they filed."""
        self.guest.await_success("! ps -o args | grep -q '[c]ore-handler run'")
        self.guest.sh(self.agent_words("--drain", state))

    def latest(self):
        """The latest occurrence of each signature, by its title."""
        return {crash["title"]: self.query("crash", crash["id"])["latest"] for crash in self.crashes()}

    def counts(self):
        return {crash["title"]: crash["count"] for crash in self.crashes()}

    def methods(self, service):
        hosts = self.query("hosts")["hosts"]
        return {row["method"]: row["unseen"] for host in hosts for row in host["captures"] if row["service"] == service}
