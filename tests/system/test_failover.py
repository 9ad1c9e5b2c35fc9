"""--server with several URLs. The aggregators here have stores of their own, which show who was called."""

import contextlib
import json
import shutil
import socket
import threading

import pytest
from clerks import CLI, Operator, assert_refused, hire, parsed
from faulting import Host, address, stored
from harness import free_port, suspend, until
from stripping import Build


@pytest.fixture
def twin(lab, fleet):
    """It knows the tokens of `fleet`."""
    twin = lab.aggregator()
    twin.kill()
    for file in [*fleet.data.glob("*.token"), fleet.data / "authority.pem"]:
        shutil.copy(file, twin.data)
    twin.start()
    return twin


class Cutter:
    """Leads to an aggregator, and hangs up on each caller once more than `limit` bytes have come from it."""

    def __init__(self, fleet, limit):
        self.server, self.cuts = socket.create_server(("127.0.0.1", 0)), 0
        self.url = f"tcp://127.0.0.1:{self.server.getsockname()[1]}"
        threading.Thread(target=self.serve, args=(address(fleet), limit), daemon=True).start()

    def serve(self, target, limit):
        while True:
            with self.server.accept()[0] as caller, socket.create_connection(target) as aggregator:
                threading.Thread(target=self.copy, args=(aggregator, caller, 1 << 40), daemon=True).start()
                self.cuts += self.copy(caller, aggregator, limit)
                for end in caller, aggregator:
                    with contextlib.suppress(OSError):
                        end.shutdown(socket.SHUT_RDWR)

    @staticmethod
    def copy(source, sink, limit):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if (limit := limit - len(data)) < 0:
                    return True
                sink.sendall(data)
        return False

    def first_cut(self, command):
        """Repeats a command until it has chosen this way first. Returns the results of all."""
        results = []
        until(lambda: results.append(command()) or self.cuts, "a call to be cut")
        return results


def nowhere():
    return f"tcp://127.0.0.1:{free_port()}"


def ask(fleet, urls, *words):
    return fleet.lab.run(CLI, *words, "--server", ",".join(urls), "--token-file", fleet.data / "operator.token")


def test_every_spelling_of_a_list_is_understood(lab, fleet):
    urls, config = [nowhere(), fleet.url, nowhere()], lab.new_path("config")
    command = [CLI, "hosts", "--token-file", fleet.data / "reader.token"]
    assert lab.run(*command, *[f"--server={url}" for url in urls]).returncode == 0
    for separator in ",", ", ", "\n":
        assert lab.run(*command, env={"FLEETSTACK_SERVER": separator.join(urls)}).returncode == 0
    config.write_text("".join(f"server = {url}\n" for url in urls))
    assert lab.run(*command, "--config", config).returncode == 0
    assert lab.run(CLI, "login", f"{fleet.url} {urls[0]}", "--config", config, *command[2:]).returncode == 0
    assert [line for line in config.read_text().splitlines() if "server" in line] == [f"server = {fleet.url},{urls[0]}"]

    assert_refused(ask(fleet, [fleet.url, "web-2:7411"], "hosts"), "'web-2:7411' is not a fleetstack address", 2)
    assert_refused(ask(fleet, [fleet.url, "tcp://example.invalid:7411"], "hosts"), "unencrypted", 2)
    assert_refused(ask(fleet, ["", ""], "hosts"), "is not a fleetstack address", 2)
    result = ask(fleet, urls[::2], "hosts")
    assert_refused(result, f"cannot reach {urls[0]}")
    assert f"cannot reach {urls[2]}" in result.stderr and result.stderr.count("fix:") == 1


def test_a_socket_may_have_a_comma_in_its_path_and_schemes_may_be_mixed(lab):
    path = f"ipc://{lab.dir}/a, b"
    fleet = lab.aggregator("--listen", path, scheme="tls+tcp")
    until(lambda: ask(fleet, [path], "hosts").returncode == 0, "the second listener")
    for _ in range(5):
        assert ask(fleet, [path, f"tls+{nowhere()}"], "hosts").returncode == 0
        assert ask(fleet, [nowhere(), fleet.url], "hosts").returncode == 0


def test_callers_spread_and_doctor_shows_each_aggregator(fleet, twin):
    def made_on(aggregator):
        return len(parsed(ask(fleet, [aggregator.url], "token", "list", "--json"))["tokens"])
    before = [made_on(fleet), made_on(twin)]
    until(lambda: ask(fleet, [fleet.url, twin.url], "token", "create", "--role", "reader").returncode == 0 and
          made_on(fleet) > before[0] and made_on(twin) > before[1], "both to be called")
    twin.kill()
    result = ask(fleet, [fleet.url, twin.url], "doctor", "--json")
    states = [check["state"] for check in json.loads(result.stdout)["checks"] if check["topic"] == "connection"]
    assert result.returncode == 1 and len(set(states)) == 2


def test_an_aggregator_that_hangs_is_passed_over(fleet, twin):
    suspend(twin.process.pid)
    callers = [fleet.lab.start(CLI, "hosts", "--server", f"{twin.url},{fleet.url}", "--timeout", "60s",
                               "--token-file", fleet.data / "reader.token") for _ in range(8)]
    assert [caller.finish() for caller in callers] == [0] * 8


def test_a_query_is_repeated_elsewhere_and_a_change_is_not(fleet):
    greeting = 8
    cutter = Cutter(fleet, greeting)
    assert all(result.returncode == 0 for result in cutter.first_cut(
        lambda: ask(fleet, [cutter.url, fleet.url], "hosts")))
    cutter = Cutter(fleet, greeting)
    *made, cut = cutter.first_cut(lambda: ask(fleet, [cutter.url, fleet.url], "token", "create", "--role", "reader"))
    assert_refused(cut, "it may have been done, so no other aggregator was asked")
    assert len(parsed(ask(fleet, [fleet.url], "token", "list", "--json"))["tokens"]) == 3 + len(made)


def test_an_upload_that_is_cut_begins_again_elsewhere(lab, fleet, twin):
    cutter, build = Cutter(twin, 1000), Build(lab)
    results = cutter.first_cut(lambda: ask(fleet, [cutter.url, fleet.url], "symbols", "upload", build.debug))
    assert [(result.returncode, result.stderr) for result in results] == [(0, "")] * len(results)
    assert (fleet.data / "symbols" / build.id).exists() and not (twin.data / "symbols" / build.id).exists()


def test_an_agent_stays_with_one_and_moves_when_that_dies(lab, fleet, twin):
    clerk = hire(lab, "idle")
    host = Host(fleet, "web", "--server", twin.url, "--allow-inspect", "--pid", clerk.pid).start_agent()
    host.die(2)
    used = until(lambda: next((each for each in (fleet, twin) if stored(each)[1] == 2), None), "two deaths")
    spare = twin if used is fleet else fleet
    assert stored(spare) == (0, 0) and until(lambda: Operator(used).pids("web"), "an inspection")
    (old,) = used.crashes()
    used.kill()
    host.die(1, bug=5)
    # A repeated death is sent twice, as a report and in a list, and only a shared store knows them for one.
    until(lambda: [crash["count"] for crash in spare.crashes() if crash["id"] != old["id"]] == [1], "the next death")
    assert clerk.pid in until(lambda: Operator(spare).pids("web"), "an inspection")
