"""A server of the trial as a child process, and the ports that it listens on."""
import ctypes
import dataclasses
import os
import pathlib
import signal
import socket
import string
import subprocess
import time
from typing import Callable, Optional

PR_SET_PDEATHSIG = 1
PATIENCE = 120  # seconds; a server starts in two, unless the machine is very busy

held_ports: list[socket.socket] = []


class Failure(Exception):
    pass


def reserve_port() -> int:
    """A bound socket keeps others off the port, also while its server is down, and does not hinder that one."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    held_ports.append(holder)
    return int(holder.getsockname()[1])


def fill(example: str, **values: object) -> str:
    return string.Template((pathlib.Path(__file__).parent / example).read_text()).substitute(values)


def write_private(path: pathlib.Path, text: str) -> None:
    """Whoever waits for the file finds it whole."""
    draft = path.with_name(f".{path.name}.new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.rename(path)


def answers(port: int, question: bytes, expected: bytes) -> bool:
    try:
        with socket.create_connection(("127.0.0.1", port), timeout=5) as peer:
            peer.sendall(question)
            return not expected or expected in peer.makefile("rb").read(len(expected) + 256)
    except OSError:
        return False


@dataclasses.dataclass
class Part:
    name: str
    root: pathlib.Path
    command: list[str]
    is_ready: Callable[[], bool]
    stop_signal: int = signal.SIGTERM
    user: Optional[int] = None
    process: Optional["subprocess.Popen[bytes]"] = None

    @property
    def log(self) -> pathlib.Path:
        return self.root / f"{self.name}.log"

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        if self.is_running():
            return
        prctl = ctypes.CDLL(None).prctl
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd="/", process_group=0,
                user=self.user, group=self.user, extra_groups=None if self.user is None else [],
                preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL))
        write_private(self.root / f"{self.name}.pid", f"{self.process.pid}\n")

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + PATIENCE
        while not self.is_ready():
            if not self.is_running() or time.monotonic() > deadline:
                last_words = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
                raise Failure(f"{self.name} did not start; the end of {self.log}:\n{last_words}")
            time.sleep(0.05)

    def tell(self, number: int) -> None:
        if self.process:
            self.process.send_signal(number)
            self.process.send_signal(signal.SIGCONT)

    def wait_until_gone(self, patience: float = PATIENCE) -> None:
        if not self.process:
            return
        try:
            self.process.wait(patience)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.process = None
        (self.root / f"{self.name}.pid").unlink(missing_ok=True)
