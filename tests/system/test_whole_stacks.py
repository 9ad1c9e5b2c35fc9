"""`fleetstack threads` shows every frame of every thread."""

import pytest
from harness import depth, flatten, names
from listings import listing, run_threads, start_asleep


def only_stack(lab, *arguments):
    (thread,) = listing(lab, *arguments)["threads"]
    return thread


def test_a_deep_recursion_is_folded_or_spelled_out_whole(lab):
    pid = start_asleep(lab, "waiter", "deep", 50000).pid
    folded, spelled = only_stack(lab, pid), only_stack(lab, pid, "--no-fold")
    (run,) = [frame for frame in folded["frames"] if "repeat" in frame]
    assert (run["repeat"], names(run["frames"])) == (49999, ["inlined_step", "descend"])
    assert folded["complete"] and spelled["complete"]
    assert len(spelled["frames"]) == depth(folded["frames"]) > 100000
    assert names(spelled["frames"]).count("descend") == 50000 and names(spelled["frames"])[-1] == "_start"
    stack_pointers = [int(frame["sp"], 16) for frame in spelled["frames"] if frame["function"] == "descend"]
    assert stack_pointers == sorted(set(stack_pointers))


def test_a_stack_that_does_not_fold_keeps_its_middle(lab):
    thread = only_stack(lab, start_asleep(lab, "waiter", "irregular", 30000).pid)
    assert len(flatten(thread["frames"])) > 8192 and not any("omitted" in frame for frame in thread["frames"])

    def count(frames):
        return sum(f["repeat"] * count(f["frames"]) if "repeat" in f else f["function"] == "wander" for f in frames)
    assert count(thread["frames"]) == 30000


def test_more_frames_than_a_message_holds_are_folded_with_a_note(lab):
    process = start_asleep(lab, "waiter", "deep", 400000, prefix=["prlimit", f"--stack={64 << 20}"])
    snapshot = listing(lab, process.pid, "--no-fold")
    assert depth(snapshot["threads"][0]["frames"]) > 800000
    assert "1 of the stacks are folded" in snapshot["notes"][0]


def test_depth_counts_frames_as_they_are_shown(lab):
    pid = start_asleep(lab, "waiter", "deep", 3).pid
    whole = only_stack(lab, pid, "--no-fold")["frames"]
    inlined = names(whole).index("await_line")
    for count in [1, inlined + 1, inlined + 2, len(whole) - 1, len(whole), len(whole) + 1]:
        thread = only_stack(lab, pid, "--no-fold", "--depth", count)
        assert (thread["frames"], thread["complete"]) == (whole[:count], count >= len(whole))


@pytest.mark.parametrize("target", ["waiter", "waiter-32"])
def test_threads_with_one_stack_keep_their_own_places(lab, target):
    pid = start_asleep(lab, target, "pool", 20).pid
    workers = [thread for thread in listing(lab, pid)["threads"] if thread["name"] == "worker"]
    frames = [next(frame for frame in thread["frames"] if frame["function"] == "worker") for thread in workers]
    assert len({frame["sp"] for frame in frames}) == 20
    assert all(frame["file"].endswith("waiter.c") and frame["line"] for frame in frames)
    # With variables, no thread's frames are copied from another's.
    stopped = [thread for thread in listing(lab, pid, "--locals")["threads"] if thread["name"] == "worker"]
    assert [[f["sp"] for f in t["frames"]] for t in stopped] == [[f["sp"] for f in t["frames"]] for t in workers]
    assert run_threads(lab, pid).stdout.count(" worker +") == 1
