"""A guest that is a small Debian: this machine's own systemd and dpkg, with a database of what it has."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from guest import Guest
from harness import PATIENCE

# systemd and dpkg do much, and emulation makes that slow.
SLOW_PATIENCE = 5 * PATIENCE
BASE = ["systemd", "dpkg", "init-system-helpers", "perl-base", "dash", "coreutils", "diffutils", "grep", "sed",
        "libc-bin"]
LEFT_OUT = re.compile(r"/usr/share/(?!dpkg|perl)|/gconv/|/unicore/|/usr/lib/locale|/etc/(?!dpkg|ld\.so)|/var/|"
                      r"/systemd/(system/|system-generators|user|network|catalog)|/tmpfiles.d/|/sysusers.d/|"
                      r"/systemd/systemd-(?!journald$)")
FILES = {
    "init": """#!/bin/busybox sh
               /bin/busybox --install -s /usr/local/busybox
               # A service gets a mount namespace only where the root is an ordinary mount.
               mount -o bind / /mnt && cd /mnt && mount -o move . / &&
               exec /bin/busybox chroot . /lib/systemd/systemd --unit=multi-user.target --show-status=no""",
    "etc/passwd": """root:x:0:0::/root:/bin/sh
                     www-data:x:33:33::/:/bin/sh
                     nobody:x:65534:65534::/:/bin/sh""",
    "etc/group": "root:x:0:\nwww-data:x:33:\nnogroup:x:65534:",
    "etc/hostname": "guest",
    "etc/machine-id": "1" * 32,
    "etc/os-release": "ID=debian",
    "etc/systemd/system.conf": "[Manager]\nDefaultTimeoutStartSec=10min",
    "etc/systemd/system/sysinit.target": """[Unit]
                                            Wants=systemd-journald.service
                                            After=systemd-journald.service""",
    "etc/systemd/system/basic.target": "[Unit]",
    "etc/systemd/system/multi-user.target": "[Unit]\nWants=serve.service",
    "etc/systemd/system/serve.service": """[Service]
                                           Environment=PATH=/usr/sbin:/usr/bin:/usr/local/bin:/usr/local/busybox
                                           ExecStart=/serve""",
}
UNITS = ["systemd-journald.service", "systemd-journald.socket", "systemd-journald-dev-log.socket", "network.target",
         "network-online.target"]


def read_database():
    """The paragraph of each installed package, by its name and by each name that it provides."""
    paragraphs = [text for text in Path("/var/lib/dpkg/status").read_text().split("\n\n")
                  if field(text, "Status").endswith(" installed") and field(text, "Architecture") in ("amd64", "all")]
    provided = {name: text for text in paragraphs for (name,) in relations(field(text, "Provides"))}
    return provided | {field(text, "Package"): text for text in paragraphs}


def field(paragraph, name):
    found = re.search(rf"^{name}: (.*)", paragraph, re.M)
    return found[1] if found else ""


def relations(text):
    """Each is a list of alternatives."""
    return [[re.match(r"[^ :(]+", name.strip())[0] for name in part.split("|")] for part in text.split(",") if part]


def closure(wanted):
    """The paragraphs of the packages that meet those relations, and of all that they depend on."""
    database, found, wanted = read_database(), {}, list(wanted)
    while wanted:
        paragraph = next(database[name] for name in wanted.pop() if name in database)
        if field(paragraph, "Package") not in found:
            found[field(paragraph, "Package")] = paragraph
            wanted += relations(field(paragraph, "Depends")) + relations(field(paragraph, "Pre-Depends"))
    return found


def copy_packages(root, paragraphs):
    for name, paragraph in paragraphs.items():
        if field(paragraph, "Multi-Arch") == "same":
            name += ":amd64"
        paths = Path(f"/var/lib/dpkg/info/{name}.list").read_text().splitlines()
        # The whole lists would slow each run of dpkg. To dpkg, a package without a path of its own has gone.
        (root / f"var/lib/dpkg/info/{name}.list").write_text(f"/.\n/etc\n/var\n/var/lib\n/usr/share/doc/{name}\n")
        for path in map(Path, paths):
            copy = root / path.relative_to("/")
            if not LEFT_OUT.search(str(path)) and os.path.lexists(path) and not path.is_dir() and \
                    not os.path.lexists(copy):
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy, follow_symlinks=False)
    (root / "var/lib/dpkg/info/format").write_text("1\n")
    (root / "var/lib/dpkg/status").write_text("".join(f"{text.strip()}\n\n" for text in paragraphs.values()))


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("".join(f"{line.strip()}\n" for line in text.splitlines()))


def make_debian_root(root, wanted):
    for folder in ["proc", "sys", "dev", "tmp", "run", "mnt", "root", "home", "etc/sysctl.d", "var/tmp", "var/log",
                   "var/lib/dpkg/info", "var/lib/dpkg/updates", "usr/local/bin", "usr/local/busybox",
                   "usr/lib/systemd/system"]:
        (root / folder).mkdir(parents=True)
    for folder in ["bin", "sbin", "lib", "lib64"]:
        (root / "usr" / folder).mkdir(exist_ok=True)
        (root / folder).symlink_to(f"usr/{folder}")
    (root / "var/run").symlink_to("/run")
    for folder in ["tmp", "var/tmp"]:
        (root / folder).chmod(0o1777)
    copy_packages(root, closure([[name] for name in BASE] + wanted))
    write(root, FILES)
    (root / "init").chmod(0o755)
    shutil.copy(os.environ["BUSYBOX"], root / "bin")
    for unit in UNITS:
        shutil.copy(f"/lib/systemd/system/{unit}", root / "lib/systemd/system")
    subprocess.run(["/sbin/ldconfig", "-r", root], check=True)


class DebianGuest(Guest):
    def __init__(self, lab, wanted, furnish):
        """It has the packages that meet the relations in `wanted`. `furnish` adds files to the image's folder."""
        self.boot(lab, lambda root: (make_debian_root(root, wanted), furnish(root)))
        self.port.settimeout(2 * SLOW_PATIENCE)

    def show(self, unit, *properties):
        """Their values."""
        lines = self.sh(f"systemctl show {unit} -p {','.join(properties)}").splitlines()
        return [dict(line.split("=", 1) for line in lines)[name] for name in properties]
