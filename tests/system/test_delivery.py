"""What was captured is stored once, through outages, kills and lost acknowledgements."""

import re
import shutil
import signal
import socket
import struct
import threading
from datetime import datetime, timezone

from harness import BIN, TARGETS, free_port, until
from raw_rpc import GREETING, abort, address

BURNER, CRASHER = TARGETS / "burner", TARGETS / "crasher"


def captured(agent):
    """Samples and crashes, as the agent counted them before any batch was made."""
    return tuple(map(int, re.search(r"detached: samples (\d+), crashes (\d+)", agent.log()).groups()))


def stored(fleet, *filters):
    return fleet.coverage(*filters)["samples"], sum(crash["count"] for crash in fleet.crashes(*filters))


class AnswerCutter:
    """A proxy that passes each request on, and breaks the connection in place of every other answer."""

    def __init__(self, fleet):
        self.upstream, self.answers = address(fleet), 0
        self.server = socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.serve, daemon=True).start()

    @staticmethod
    def read_message(connection):
        length = connection.recv(8, socket.MSG_WAITALL)
        return length + connection.recv(struct.unpack(">Q", length)[0], socket.MSG_WAITALL)

    def relay(self, client, server):
        server.sendall(client.recv(8, socket.MSG_WAITALL))
        client.sendall(server.recv(8, socket.MSG_WAITALL))
        while True:
            server.sendall(self.read_message(client))
            answer = self.read_message(server)
            self.answers += 1
            if self.answers % 2:
                return
            client.sendall(answer)

    def serve(self):
        while True:
            with self.server.accept()[0] as client, socket.create_connection(self.upstream) as server:
                try:
                    self.relay(client, server)
                except (OSError, struct.error):
                    pass


def test_totals_equal_what_was_captured_though_the_aggregator_is_killed_in_mid_stream(lab, fleet):
    states = {host: lab.new_path("state") for host in ["a", "b"]}
    script = '"$0" split & while :; do "$1" checkout; sleep 0.05; done 2>/dev/null'
    agents = {host: fleet.attach(lab.start("sh", "-c", script, BURNER, CRASHER).pid, "--host-name", host,
                                 "--flush", "20ms", state=state) for host, state in states.items()}
    for _ in range(6):
        for host in agents:
            fleet.await_samples(fleet.coverage("--host", host)["samples"] + 50, "--host", host)
        fleet.kill()
        until(lambda: all(len(list((state / "spool").iterdir())) > 2 for state in states.values()), "a backlog")
        fleet.start()
    for host, agent in agents.items():
        assert agent.stop() == 0
        assert fleet.drain(states[host]).returncode == 0
        assert stored(fleet, "--host", host) == captured(agent) and min(captured(agent)) > 5
    assert [host["dropped"] for host in fleet.query("hosts")["hosts"]] == [
        {"batches": 0, "samples": 0, "crashes": 0}] * 2


def test_a_batch_whose_acknowledgement_was_lost_counts_once(lab, fleet):
    proxy, state = AnswerCutter(fleet), lab.new_path("state")
    agent = fleet.watch("sh", "-c", '"$0" children 3; "$1" split 1', CRASHER, BURNER, options=["-v"],
                        state=state, url=proxy.url)
    assert fleet.drain(state).returncode == 0
    assert proxy.answers >= 6 and stored(fleet) == captured(agent) and captured(agent)[1] == 3


def test_crashes_of_an_outage_arrive_later_at_their_own_time(lab, fleet):
    state = lab.new_path("state")
    fleet.kill()
    before = datetime.now(timezone.utc)
    for _ in range(2):
        fleet.watch(CRASHER, "children", 5, options=("--host-name", "web-9"), state=state)
    after = datetime.now(timezone.utc)
    result = fleet.drain(state)
    assert result.returncode == 1 and re.search(r"batches stay in .*Connection refused", result.stderr)

    clone = shutil.copytree(state, lab.new_path("clone"))
    fleet.start()
    assert (fleet.drain(state).returncode, fleet.drain(clone).returncode) == (0, 0)
    assert list((state / "spool").iterdir()) == []
    crash = fleet.only_crash()
    assert (crash["count"], crash["latest"]["host"]) == (10, "web-9")
    # The drain that failed came between, so a time of arrival would be seconds later.
    assert before < datetime.fromisoformat(crash["first_seen"]) < datetime.fromisoformat(crash["last_seen"])
    assert (datetime.fromisoformat(crash["last_seen"]) - after).total_seconds() < 1.5


def test_a_crash_on_the_spool_survives_the_agent_being_killed(lab, fleet):
    state = lab.new_path("state")
    fleet.kill()
    agent = fleet.agent("--", "sh", "-c", '"$0" checkout; read -r line', CRASHER, state=state)
    until(lambda: list(state.glob("spool/*.crash")), "the crash")
    agent.kill()
    agent.finish()
    fleet.start()
    fleet.watch("true", state=state)
    assert fleet.only_crash()["count"] == 1


def test_a_full_spool_drops_profiles_before_crashes_and_says_how_much(lab, fleet):
    state = lab.new_path("state")
    fleet.kill()
    agent = fleet.watch("sh", "-c", '"$0" checkout; "$1" split 1; "$0" restock; "$1" split 0.5', CRASHER, BURNER,
                        options=("-v", "--spool-limit", "32K", "--flush", "20ms"), state=state)
    assert len(list((state / "spool").iterdir())) <= 10
    fleet.start()
    assert fleet.drain(state).returncode == 0
    (host,) = fleet.query("hosts")["hosts"]
    assert host["dropped"]["samples"] > 0 and host["dropped"]["crashes"] == 0
    assert stored(fleet) == (captured(agent)[0] - host["dropped"]["samples"], 2)
    assert "has dropped" in fleet.text("hosts")


def test_a_damaged_spool_file_is_counted_and_blocks_no_other(lab, fleet):
    state = lab.new_path("state")
    fleet.kill()
    fleet.watch(CRASHER, "children", 1, state=state)
    (torn,) = (state / "spool").glob("*.crash")  # later deaths are in the ledger's batch too
    fleet.watch(CRASHER, "children", 2, state=state)
    torn.write_bytes(torn.read_bytes()[:-9])
    fleet.start()
    assert fleet.drain(state).returncode == 0
    assert fleet.only_crash()["count"] == 2
    assert fleet.query("hosts")["hosts"][0]["dropped"]["crashes"] == 1


def test_an_agent_defines_its_stacks_again_for_an_aggregator_that_lost_them(lab, fleet):
    fleet.agent("--", BURNER, "split")
    fleet.await_samples(300)
    fleet.kill()
    for path in fleet.data.glob("fleetstack.db*"):
        path.unlink()
    fleet.start()
    fleet.await_function("burn_half")


def test_a_wrong_token_is_told_once_and_loses_nothing(lab, fleet):
    state, stranger = lab.new_path("state"), lab.aggregator()
    agent = stranger.watch(CRASHER, "children", 3, state=state, url=fleet.url)
    assert "does not know this token" in agent.log()
    assert fleet.drain(state).returncode == 0
    assert fleet.only_crash()["count"] == 3


def test_two_daemons_cannot_share_a_directory(lab, fleet):
    state = lab.new_path("state")
    fleet.attach(lab.start("cat").pid, state=state)
    second_aggregator = lab.run(BIN / "fleetstack-aggregator", "--data-dir", fleet.data,
                                "--listen", "tcp://127.0.0.1:0")
    for result in [fleet.drain(state), second_aggregator]:
        assert result.returncode == 1 and "is in use by another process" in result.stderr


def test_the_listener_survives_peers_that_reset_during_the_handshake(fleet):
    for _ in range(3):
        fleet.process.send_signal(signal.SIGSTOP)
        for _ in range(5):
            abort(socket.create_connection(address(fleet)))
        fleet.process.send_signal(signal.SIGCONT)
        assert fleet.query("hosts")["hosts"] == []
    assert "listener_replaced" not in fleet.process.log()


def test_the_agent_dials_again_after_resets_during_the_handshake(lab, fleet):
    fleet.kill()
    with socket.create_server(address(fleet)) as impostor:
        agent = fleet.agent("--", BURNER, "split")
        for _ in range(4):
            connection = impostor.accept()[0]
            agent.send_signal(signal.SIGSTOP)
            abort(connection)
            agent.send_signal(signal.SIGCONT)
    fleet.start()
    fleet.await_function("burn_half")


def test_an_announced_gigabyte_closes_only_that_connection(fleet):
    with socket.create_connection(address(fleet)) as peer:
        peer.sendall(GREETING + struct.pack(">Q", 2 ** 30))
        assert len(peer.recv(9, socket.MSG_WAITALL)) == 8
    assert fleet.query("hosts")["hosts"] == []


def test_ipc_and_several_listeners_serve_the_same_fleet(lab):
    ipc, tls = f"ipc://{lab.dir}/socket", f"tls+tcp://127.0.0.1:{free_port()}"
    fleet = lab.aggregator("--listen", ipc, "--listen", tls)
    until(lambda: fleet.process.log().count("listening") == 3, "all listeners")
    for url in [ipc, tls]:
        fleet.watch(CRASHER, "checkout", url=url)
    assert fleet.only_crash()["count"] == 2
