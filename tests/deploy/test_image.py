"""buildah builds the Containerfile, on a base made of this machine's own packages, and the image reports a crash."""

import shutil

from debian import make_debian_root
from harness import ROOT, TARGETS, require


def test_the_images_agent_reports_a_crash(lab, packages, dependencies):
    require(shutil.which("buildah"), "needs buildah; run tests/deploy/run")
    base, policy, fleet = lab.new_path("base"), lab.new_path("policy"), lab.aggregator()
    make_debian_root(base, [["apt"], ["ca-certificates"], *dependencies])
    for folder in ["etc/apt/apt.conf.d", "etc/apt/preferences.d", "etc/apt/sources.list.d", "var/log/apt",
                   "var/cache/apt/archives/partial"]:
        (base / folder).mkdir(parents=True, exist_ok=True)
    # It only lets buildah take the base from its own store.
    policy.write_text('{"default": [{"type": "insecureAcceptAnything"}]}')

    def buildah(*arguments, status=0):
        result = lab.run("unshare", "--mount", "buildah", "--root", lab.dir / "images", "--runroot", lab.dir / "run",
                         "--storage-driver", "vfs", *arguments, env={"BUILDAH_ISOLATION": "chroot"}, input="")
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout.strip()
    trusting = ("--signature-policy", policy)
    scratch = buildah("from", *trusting, "scratch")
    buildah("copy", scratch, base, "/")
    buildah("commit", *trusting, scratch, "base")
    buildah("build", *trusting, "--pull-never", "--build-arg", "BASE=localhost/base", "-t", "fleetstack",
            "-f", ROOT / "deploy/Containerfile", packages["fleetstack"].parent)
    container = buildah("from", *trusting, "--pull-never", "localhost/fleetstack")
    for program in packages:
        assert buildah("run", container, program, "--version").startswith(program)
    buildah("run", "-v", f"{fleet.data}:/data:ro", "-v", f"{TARGETS}:/targets:ro", container, "fleetstack-agent",
            "--server", fleet.url, "--token-file", "/data/agent.token", "--", "/targets/crasher", "checkout",
            status=139)
    assert fleet.only_crash()["title"] == "segfault in write_price"
