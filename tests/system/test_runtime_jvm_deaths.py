"""How real JVMs die. Nothing is read from their output or their logs."""

import pytest
from harness import TARGETS, await_tripwire, flatten
from subject_jvm import JAR, JAVAS, java, line_with

NO_CORE = "-XX:-CreateCoredumpOnCrash"


def doomed(version, way, *flags):
    return java(version, "-Xmx16m", *flags, "-cp", JAR, "shop.Doomed", way, TARGETS / "libshop-jni.so")


def die(fleet, version, way, *flags):
    """Returns the exit status."""
    return fleet.watch(*doomed(version, way, *flags), hz=19).returncode


def by_title(fleet, count):
    return {row["title"]: fleet.query("crash", row["id"]) for row in fleet.await_crashes(count)}


def places(frames):
    return [(frame["function"], frame.get("line")) for frame in flatten(frames) if frame["module"] == "shop"]


def at(method, text):
    return f"shop.Doomed.{method}", line_with("shop/Doomed.java", text)


def test_two_faults_under_jni_give_two_signatures_whatever_the_version_and_the_end(fleet):
    assert (die(fleet, "17", "fault"), die(fleet, "newest", "fault", NO_CORE)) == (134, 1)
    assert (die(fleet, "17", "compiled-fault", NO_CORE), die(fleet, "newest", "compiled-fault")) == (1, 134)
    crashes = by_title(fleet, 4)
    store, divide = ("segfault in write_record, called by shop.Doomed.store",
                     "arithmetic in Java_shop_Doomed_divide, called by shop.Doomed.divide")
    assert {title: (crash["count"], crash["services"]) for title, crash in crashes.items()} == {
        store: (2, ["shop.Doomed"]), divide: (2, ["shop.Doomed"])}
    offender = crashes[store]["latest"]["threads"][0]
    assert offender["complete"] and places(offender["frames"]) == [
        ("shop.Doomed.store", None), at("saveOrder", "  store();"), at("main", "-> saveOrder")]
    offender, *others = crashes[divide]["latest"]["threads"]
    assert offender["complete"] and places(offender["frames"])[1] == at("splitBill", "divide(100")
    assert any(at("inThread", "worker.join") in places(thread["frames"]) for thread in others)


def test_a_library_that_gives_up_is_blamed(fleet):
    assert (die(fleet, "17", "fatal"), die(fleet, "newest", "fatal", NO_CORE)) == (134, 1)
    assert list(by_title(fleet, 2)) == ["abort in Java_shop_Doomed_giveUp, called by shop.Doomed.giveUp"]


def test_two_exceptions_give_two_signatures_whatever_the_version_and_the_heaps_format(fleet):
    settings = [("17", ["-XX:-UseCompressedOops", "-XX:+UseSerialGC"]), ("17", ["-XX:+UseZGC"]),
                ("newest", ["-XX:+UseCompactObjectHeaders"]), ("newest", ["-XX:+UseZGC"])]
    for version, flags in settings:
        assert die(fleet, version, "wrapped", *flags, "-Xmx256m") == 1
    assert [die(fleet, version, "null") for version in JAVAS] == [1, 1]
    wrapped, null = sorted(by_title(fleet, 6).values(), key=lambda crash: -crash["count"])
    assert (wrapped["count"], null["count"], null["kind"]) == (4, 2, "unhandled-exception")
    assert "shop.Doomed.loadOrder" in wrapped["title"] and "shop.Doomed.findCustomer" in null["title"]
    thrown = wrapped["latest"]["exception"]
    assert (thrown["type"], thrown["message"]) == ("java.lang.IllegalStateException", "order 7 is beyond repair €🛒")
    assert places(thrown["frames"]) == [at("loadOrder", "beyond repair"), at("main", "-> loadOrder")]
    (cause,) = thrown["inner"]
    assert (cause["type"], cause["message"]) == ("java.lang.NumberFormatException", 'For input string: "many"')
    assert cause["frames"][1]["function"] == "java.lang.Integer.parseInt" and cause["frames"][1]["line"] > 100
    assert places(cause["frames"])[0] == at("parseQuantity", "parseInt")


@pytest.mark.parametrize("way, kind, functions", [("recursion", "stack-overflow", ["ping", "pong"]),
                                                  ("hoard", "out-of-memory", []),
                                                  ("outlasted", "unhandled-exception", ["findCustomer"])])
def test_each_end_of_main_is_one_signature(fleet, way, kind, functions):
    assert [die(fleet, version, way) for version in JAVAS] == [1, 1]
    (crash,) = by_title(fleet, 2).values()
    assert crash["kind"] == kind and all(f"shop.Doomed.{function}" in crash["title"] for function in functions)
    if way == "recursion":
        assert max(frame.get("repeat", 0) for frame in crash["latest"]["exception"]["frames"]) > 500


def test_the_flags_that_end_a_vm_with_a_full_heap_are_told_from_other_ends(fleet):
    assert die(fleet, "17", "hoard", "-XX:+ExitOnOutOfMemoryError") == 3
    assert die(fleet, "newest", "hoard", "-XX:+CrashOnOutOfMemoryError") == 134
    assert {crash["kind"] for crash in fleet.await_crashes(2)} == {"out-of-memory"}


def test_a_static_initialiser_is_blamed_and_not_its_wrapper(fleet):
    assert [fleet.watch(*java(version, "-cp", JAR, "shop.Unready")).returncode for version in JAVAS] == [1, 1]
    (title,) = by_title(fleet, 2)
    assert "NumberFormatException" in title and "shop.Unready.readPort" in title


def test_a_handler_that_exits_leaves_the_blame_with_the_exception(fleet):
    assert [die(fleet, version, "handler-exits") for version in JAVAS] == [70, 70]
    (title,) = by_title(fleet, 2)
    assert "IllegalStateException" in title and "shop.Doomed.loadOrder" in title


def test_ordinary_ends_are_no_crash_and_a_running_vm_is_watched(lab, fleet):
    assert (die(fleet, "17", "exit"), die(fleet, "newest", "exit"), die(fleet, "17", "worker-dies")) == (1, 1, 0)
    for version, wrong in [("17", []), ("newest", ["--add-modules", "none.such"])]:
        assert fleet.watch(*java(version, *wrong, "-cp", JAR, "shop.Missing")).returncode == 1
    process = lab.start(*doomed("newest", "null"), "when told")
    assert process.read_line() == "ready"
    agent = fleet.attach(process.pid)
    await_tripwire(process.pid)
    process.send_line()
    assert (process.finish(), agent.finish()) == (1, 0)
    crash = fleet.only_crash()
    assert crash["count"] == 1 and crash["latest"]["exception"]["message"] == "no customer"
