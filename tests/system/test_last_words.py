"""What a report holds besides stacks: the library's message, the exception, registers and standard error."""

import pytest
from harness import TARGETS, names, until

CRASHER = TARGETS / "crasher"


def latest_of_each(fleet, count):
    return {crash["title"]: fleet.query("crash", crash["id"])["latest"] for crash in fleet.await_crashes(count)}


@pytest.mark.parametrize("build", ["crasher", "crasher-static", "crasher-32"])
def test_the_c_librarys_message_is_read_from_memory(fleet, build):
    fleet.watch("sh", "-c", 'for mode in reject_refund free_twice reject_order; do "$0" $mode; done 2>/dev/null',
                TARGETS / build)
    messages = {title: crash.get("message", "") for title, crash in latest_of_each(fleet, 3).items()}
    assert messages["abort in reject_refund"].endswith("reject_refund: Assertion `zero' failed.")
    assert messages["abort in free_twice"] == "free(): double free detected in tcache 2"
    assert messages["abort in reject_order"] == ""


@pytest.mark.parametrize("build", ["thrower", "thrower-static", "thrower-32"])
def test_an_uncaught_exception_has_its_type_and_message(lab, fleet, build):
    expected = {"uncaught": ("shop::OutOfStock", "item 7"), "in_noexcept": ("shop::OutOfStock", "item 7"),
                "uncaught_in_handler": ("shop::Declined", ""), "rethrown": ("shop::OutOfStock", "supplier of 7"),
                "text": ("char const*", "no such shelf"), "uncaught_in_thread": ("std::out_of_range", "vector::"),
                "abort_in_handler": None, "abort_afterwards": None}
    for mode in expected:
        fleet.watch("sh", "-c", 'exec "$0" $1 2>/dev/null', TARGETS / build, mode, options=("--service", mode))
    fleet.await_crashes(len(expected))
    for mode, exception in expected.items():
        (signature,) = fleet.crashes("--service", mode)
        crash = fleet.query("crash", signature["id"], "--service", mode)["latest"]
        assert crash["kind"] == ("unhandled-exception" if exception else "abort"), mode
        if exception:
            assert crash["exception"]["type"] == exception[0]
            assert crash["exception"].get("message", "").startswith(exception[1])
        else:
            assert "exception" not in crash
            assert ("shop::OutOfStock" in str(crash.get("notes"))) == (mode == "abort_in_handler")


@pytest.mark.parametrize("mode", [["checkout"], ["handled", "abort", "checkout"]], ids=["plain", "handled"])
def test_the_registers_are_those_of_the_fault(fleet, mode):
    fleet.watch(CRASHER, *mode)
    crash = fleet.only_crash()["latest"]
    (frame,) = [frame for frame in crash["threads"][0]["frames"] if frame["function"] == "write_price"]
    assert (crash["registers"]["rip"], crash["registers"]["rsp"]) == (frame["address"], frame["sp"])
    assert crash["registers"]["rax"] == crash["fault_address"] == "0x0"


def test_the_last_lines_of_standard_error_come_along(lab, fleet):
    log = lab.new_path("log")
    fleet.watch("sh", "-c", '"$0" complain checkout 2>>"$1"; echo later >>"$1"', CRASHER, log)
    crash = fleet.only_crash()
    assert crash["latest"]["stderr"] == [f"complaint {number}" for number in range(981, 1001)]
    assert "complaint 1000" in fleet.text("crash", crash["id"])


def test_standard_error_can_be_kept_on_the_host(fleet):
    fleet.watch(CRASHER, "complain", "checkout", options=("--stderr-lines", "0"))
    assert not fleet.only_crash()["latest"].get("stderr")


def test_a_file_that_the_process_cannot_write_is_not_its_standard_error(lab, fleet):
    secret = lab.new_path("secret")
    secret.write_text("hunter2\n")
    fleet.watch(CRASHER, "point_at", secret, "checkout")
    assert not fleet.only_crash()["latest"].get("stderr")


def test_the_registers_of_a_worker_that_gave_up_root_are_withheld(fleet):
    fleet.watch(CRASHER, "as_nobody", "checkout")
    crash = fleet.only_crash()["latest"]
    assert not crash.get("registers") and "withheld" in crash["notes"][0]


def test_the_hot_stacks_are_those_of_the_process_that_died(lab, fleet):
    target = lab.start(CRASHER, "busy_beside_child")
    fleet.attach(target.pid)
    for function in ["prepare_order", "serve_others"]:
        until(lambda: fleet.functions().get(function, {}).get("self_samples", 0) > 50, f"samples in {function}")
    target.send_line()
    until(lambda: fleet.only_crash()["hot_before_scope"].get("pid") == target.pid, "its last minute")
    crash = fleet.only_crash()
    leaves = [names(stack["frames"])[0] for stack in crash["hot_before"]]
    assert leaves[0] == "prepare_order" and "serve_others" not in leaves
    until(lambda: fleet.functions()["prepare_order"]["self_samples"] >= crash["hot_before"][0]["samples"],
          "the older batches, which are sent last")
    assert crash["hot_before"][0]["samples"] == fleet.functions()["prepare_order"]["self_samples"]
    assert f"Hot in the minute before process {target.pid} died" in fleet.text("crash", crash["id"])


def test_hosts_says_how_each_service_is_captured(lab, fleet):
    traced, untraced = (lab.start(CRASHER, "wait") for _ in range(2))
    fleet.attach(traced.pid, "--service", "shop")
    fleet.agent("--pid", untraced.pid, "--service", "mail", "--crashes", "core")

    def captures():
        return {row["service"]: row for host in fleet.query("hosts")["hosts"] for row in host["captures"]}
    until(lambda: len(captures()) == 2, "both agents")
    assert {service: row["method"] for service, row in captures().items()} == {"shop": "trace", "mail": "off"}
    assert "crashes while the agent is down" in captures()["shop"]["unseen"]
    assert "core-handler install" in fleet.text("hosts")
