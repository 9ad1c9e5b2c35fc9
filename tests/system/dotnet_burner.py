"""What the tests share that run tests/targets/dotnet/Burner.cs."""

from harness import flatten, until

SPIN = "Shop.Work.Spin"


def own(frames):
    """The names of the program's own frames."""
    return [name for frame in flatten(frames)
            if (name := frame["function"]).startswith(("Shop.", "Proxies.", "native_", "PriceRule", "Rule"))]


def start(lab, *command, **options):
    process = lab.start(*command, **options)
    assert process.read_line() == "ready", process.log()
    return process


def burn(lab, dotnet, *kinds, **settings):
    return start(lab, *dotnet.command(lab, "Burner", *kinds, **settings))


def await_stacks(fleet, wanted):
    """Each list of names must be the start of the own frames of a stack that reaches its root."""
    def missing():
        seen = [own(stack["frames"]) for stack in fleet.stacks() if stack["complete"]]
        return [frames for frames in wanted if not any(stack[:len(frames)] == frames for stack in seen)]
    try:
        until(lambda: not missing(), "every stack")
    except AssertionError:
        raise AssertionError(f"no stack starts with {missing()}") from None


def share(stacks, condition):
    return 100 * sum(stack["samples"] for stack in stacks if condition(stack)) / sum(s["samples"] for s in stacks)
