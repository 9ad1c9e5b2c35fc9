"""The defects of nng 1.5.2 and protobuf-c that docs/architecture.md lists, against the real programs."""

import contextlib
import os
import random
import signal
import socket
import ssl
import struct
import time
from pathlib import Path

import pytest
from harness import BIN, PATIENCE, status_field, suspend, until
from raw_rpc import GREETING, abort, address, descriptors, unpack


def shake_hands(connection, context, flights):
    """Sends that many flights: the hello, the key, and then nng's own greeting."""
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = context.wrap_bio(incoming, outgoing, server_hostname="fleetstack-aggregator")
    while flights:
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.write(GREETING)
        if outgoing.pending:
            flight, flights = outgoing.read(), flights - 1
            connection.sendall(flight if flights or random.random() < 0.8 else flight[:random.randrange(len(flight))])
        else:
            answer = connection.recv(65536)
            if not answer:
                return
            incoming.write(answer)


def sockets_of(pid):
    count = 0
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            count += os.readlink(path).startswith("socket:")
    return count


def test_the_listener_survives_tls_handshakes_that_are_cut_at_any_stage(lab):
    fleet = lab.aggregator(scheme="tls+tcp")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_ecdh_curve("prime256v1")
    before = sockets_of(fleet.process.pid)
    for _ in range(150):
        # The watchdog may be replacing the listener.
        with contextlib.suppress(OSError), socket.create_connection(address(fleet), PATIENCE) as connection:
            shake_hands(connection, context, random.choice([0, 1, 1, 1, 2, 2, 3]))
            time.sleep(random.uniform(0, 0.004))  # not a wait: where in its work the cut meets the server
            random.choice([abort, abort, socket.socket.close])(connection)
    until(lambda: fleet.cli("hosts").returncode == 0, "the listener to accept")
    # The watchdog's probe takes two. nng frees nothing that came to a dead listener.
    until(lambda: sockets_of(fleet.process.pid) <= before + 2 or "listener_replaced" in fleet.process.log(),
          "the cut connections to be freed")


def is_connecting_to(port):
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()]
    return any(row[2:4] == [f"0100007F:{port:04X}", "02"] for row in rows)


def test_the_agent_dials_again_after_a_reset_that_meets_its_pending_connect(lab, fleet):
    """Its SYN finds the queue full, and the next one, a second later, is accepted and reset while it is stopped."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        server.settimeout(PATIENCE)
        port, agent = server.getsockname()[1], None
        for _ in range(2):
            with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as filler:
                filler.connect_ex(("127.0.0.1", port))
                if agent:
                    agent.send_signal(signal.SIGCONT)
                agent = agent or fleet.attach(lab.start("cat").pid, url=f"tcp://127.0.0.1:{port}")
                until(lambda: is_connecting_to(port), "the agent to dial")
                suspend(agent.pid)
                server.accept()[0].close()
            abort(server.accept()[0])
        agent.send_signal(signal.SIGCONT)
        server.accept()[0].close()


@pytest.fixture
def called(lab, fleet):
    """The CLI, and its connection to a server of ours, which has read its request."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE)
        cli = lab.start(BIN / "fleetstack", "hosts", "--server", f"tcp://127.0.0.1:{server.getsockname()[1]}",
                        "--token-file", fleet.data / "reader.token", "--timeout", "10m")
        with server.accept()[0] as connection:
            connection.sendall(b"\0SP\0\0\x31\0\0")
            (size,) = struct.unpack(">8xQ", connection.recv(16, socket.MSG_WAITALL))
            assert b"Query/Hosts" in connection.recv(size, socket.MSG_WAITALL)
            yield cli, connection


def test_a_call_fails_when_its_server_dies_and_not_at_its_timeout(called):
    cli, connection = called
    connection.close()
    assert cli.finish() == 1 and "no answer from" in cli.log()


def test_a_caller_refuses_an_announced_gigabyte(called):
    cli, connection = called
    connection.sendall(struct.pack(">Q", 2 ** 30))
    assert cli.finish() == 1 and "no answer from" in cli.log()


def nng_threads(pid):
    return sum(str(status_field(f"{pid}/task/{tid}", "Name")).startswith("nng:")
               for tid in os.listdir(f"/proc/{pid}/task"))


def test_nng_starts_few_threads_on_64_cpus(lab, fleet):
    (lab.dir / "online").write_text("0-63\n")
    script = 'mount --bind online /sys/devices/system/cpu/online && getconf _NPROCESSORS_ONLN && exec "$@"'
    for command in [[BIN / "fleetstack-aggregator", "--data-dir", "data", "--listen", "tcp://127.0.0.1:0"],
                    fleet.agent_command("--sampler", "ptrace", "--pid", lab.start("cat").pid)]:
        process = lab.start("unshare", "--mount", "--propagation", "private", "sh", "-c", script, "sh", *command)
        assert process.read_line() == "64"
        until(lambda: "listening" in process.log() or "started" in process.log(), "the start")
        assert until(lambda: nng_threads(process.pid), "nng's threads") <= 13  # and not 87
        assert process.stop() == 0


@pytest.mark.parametrize("program", ["fleetstack", "fleetstack-agent", "fleetstack-aggregator"])
def test_nng_can_see_each_programs_shims(lab, program):
    exported = lab.run("nm", "-D", "--defined-only", "--format=just-symbols", BIN / program).stdout.split()
    assert {"sendmsg", "sysconf", "mbedtls_ssl_config_init", "nng_stream_close", "nng_tls_engine_recv",
            "nng_tls_engine_send", "mbedtls_ssl_write", "mbedtls_ssl_free"} <= set(exported)
    assert ("mbedtls_ecp_mul_restartable" in exported) == (program != "fleetstack-agent")


def test_no_message_can_hold_itself():
    """protobuf-c decodes by recursion, with no limit but the schema's."""
    holds, pending = {}, [(f".{file[2][0].decode()}", message) for file in descriptors() for message in file.get(4, [])]
    while pending:
        scope, packed = pending.pop()
        message = unpack(packed)
        name = f"{scope}.{message[1][0].decode()}"
        holds[name] = {field[6][0].decode() for field in map(unpack, message.get(2, [])) if 6 in field}
        pending += [(name, nested) for nested in message.get(3, [])]
    assert ".fleetstack.v1.Batch" in holds[".fleetstack.v1.PushRequest"]
    level = set(holds)
    for _ in range(16):
        level = {inner for name in level for inner in holds.get(name, ())}
    assert level == set()
