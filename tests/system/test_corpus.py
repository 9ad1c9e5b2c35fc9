"""Many bugs, each built in many ways: no two may share a signature, and each should keep its own."""

import re
from collections import Counter, defaultdict, namedtuple
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from conftest import require
from harness import ROOT, TARGETS, flatten

# `like` is the build whose signatures it should have. A stripped build has none, so it runs each bug twice.
Build = namedtuple("Build", "name like folder hides_libc_symbols", defaults=[None, False])
BUILDS = [
    Build("O0-g", None),
    Build("O0-bare", "O0-g"),
    Build("O2-g-no-tail-calls", "O0-g"),
    Build("O2-g", "O0-g"),
    Build("O2-g-shifted", "O2-g"),
    Build("O2-g-lld", "O2-g"),
    Build("O2-g-static", "O2-g"),
    Build("O2-g-no-libc-symbols", "O2-g", "O2-g", True),
    Build("O2-g-32-bit", "O2-g"),
    Build("O2-bare", "O2-g"),
    Build("O0-stripped", None),
    Build("O2-stripped", None),
]
HIDE_SYMBOLS = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /usr/lib/debug && exec "$@"', "sh"]

Sighting = namedtuple("Sighting", "id title count grouping frames")


def crash_every_bug(lab, fleet, build, bugs):
    """The sightings by bug. A signature shows its latest crash only, so a bug that merged into another has none."""
    program = TARGETS / "corpus" / (build.folder or build.name) / "corpus"
    # Each run differs in the size of its stack, and in the way that it takes to the bug.
    variants = [BUILDS.index(build) + extra for extra in range(2 if "stripped" in build.name else 1)]
    script = "".join(f"ulimit -Ss {256 << variant % 3}; {program} {number} {variant}; "
                     for variant in variants for number in range(len(bugs)))
    state = fleet.data / "agent-state"
    command = fleet.agent_command("--hz", "1", "--", "sh", "-c", f"{script}:", state=state)
    agent = lab.run(*(HIDE_SYMBOLS if build.hides_libc_symbols else []), *command)
    assert (agent.returncode, agent.stdout, fleet.drain(state).returncode) == (0, "", 0)

    sightings = defaultdict(list)
    for signature in fleet.await_crashes(len(bugs) * len(variants)):
        crash = fleet.query("crash", signature["id"])
        thread = crash["latest"]["threads"][0]
        (grouping,) = [sentence for sentence in crash["explanation"] if sentence.startswith("Grouped by")]
        sightings[bugs[int(thread["name"])]].append(
            Sighting(crash["id"], crash["title"], crash["count"], grouping, flatten(thread["frames"])))
    fleet.process.stop()
    return dict(sightings)


def short_name(function):
    """As an explanation shows it, without parameters, template arguments or a lambda's number."""
    name = function.replace("(anonymous namespace)::", "")
    while (shorter := re.sub(r"<[^<>]*>|\([^()]*\)( const)?|\[abi:\w+\]|#\d+|::operator", "", name)) != name:
        name = shorter
    return name


def calls(sighting, only_inlined=False):
    return {short_name(frame["function"]) for frame in sighting.frames if frame.get("inlined") or not only_inlined}


def cause_of_split(results, build, bug):
    (own,), (expected,) = results[build.name][bug], results[build.like][bug]
    (unoptimised,), (control,) = results["O0-g"][bug], results["O2-g-no-tail-calls"][bug]
    if own.id == expected.id:
        return None
    # The functions that one is grouped by, and that the other's stack lacks.
    lost = {name for one, other in [(own, expected), (expected, own)] for name in calls(one) - calls(other)
            if name in re.split(r"[ ,;.]+", short_name(one.grouping))}
    # The same code with DWARF shows which were inlined.
    if lost and build.name.endswith("-bare") and lost <= calls(expected, only_inlined=True):
        return "inlining"
    # Forbidding tail calls puts them on the stack, and gives the signature of the unoptimised build.
    return "tail call" if lost and lost <= calls(control) and control.id == unoptimised.id else "other"


def judge(results, build, bugs):
    """The bugs that went wrong in one build, each with what happened and why."""
    found = results[build.name]
    twin = re.sub("-(bare|stripped)$", "-g", build.name)
    for bug in bugs:
        if bug not in results["O0-g"]:
            yield bug, "merge: other"
        elif bug not in found:
            was_inlined = twin != build.name and results[twin][bug][0].frames[0].get("inlined")
            yield bug, "merge: inlining" if was_inlined else "merge: other"
        elif len(found[bug]) > 1:
            yield bug, "split: other"
        elif build.like and found[bug][0].count == 1 and (cause := cause_of_split(results, build, bug)):
            yield bug, f"split: {cause}"


def published_rows():
    rows = re.findall(r"^\| `(O\d[\w-]+)` \|.*?((?:\| \d+ ){5})\|$", (ROOT / "docs/signatures.md").read_text(), re.M)
    return {name: [int(number) for number in re.findall(r"\d+", numbers)] for name, numbers in rows}


def test_the_corpus_has_the_published_merges_and_splits(lab):
    require(list(Path("/usr/lib/debug/.build-id").glob("*/*")), "needs libc6-dbg; run tests/run")
    bugs = lab.run(TARGETS / "corpus/O0-g/corpus").stdout.split()
    fleets = [lab.aggregator() for _ in BUILDS]
    with ThreadPoolExecutor(3) as pool:
        found = pool.map(lambda fleet, build: crash_every_bug(lab, fleet, build, bugs), fleets, BUILDS)
        results = {build.name: sightings for build, sightings in zip(BUILDS, found)}

    def libc_frames(build):
        return [frame for frame in results[build]["reject_state"][0].frames if frame["module"] == "libc.so.6"]
    assert all("line" in frame for frame in libc_frames("O2-g"))
    assert not any("line" in frame for frame in libc_frames("O2-g-no-libc-symbols"))

    columns = ["merge: inlining", "merge: other", "split: tail call", "split: inlining", "split: other"]
    rows = {}
    for build in BUILDS:
        faults = dict(judge(results, build, bugs))
        rows[build.name] = [Counter(faults.values())[column] for column in columns]
        for bug, fault in faults.items():
            print(build.name, bug, fault, [sighting.title for sighting in results[build.name].get(bug, [])])
    print(*rows.items(), sep="\n")

    # Across builds too, a signature belongs to one bug.
    owners = defaultdict(set)
    for sightings in results.values():
        for bug, each in sightings.items():
            for sighting in each:
                owners[sighting.id].add(bug)
    assert [shared for shared in owners.values() if len(shared) > 1] == []
    assert len(results["O0-g"]) == len(bugs) >= 40
    assert not any(row[columns.index("merge: other")] for row in rows.values())
    # The other splits of these builds are known limits, which the published figures pin down.
    assert not any(rows[build.name][-1] for build in BUILDS if not re.search("stripped|32-bit", build.name))
    assert rows == published_rows() and f"{len(bugs)} bugs" in (ROOT / "docs/signatures.md").read_text()
