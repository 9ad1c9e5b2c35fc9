import os
import re

import pytest
from dotnet import Dotnet
from harness import Lab, require


@pytest.fixture
def lab():
    require(os.geteuid() == 0, "needs root; run tests/run")
    lab = Lab()
    yield lab
    logs = lab.close()
    print("".join(logs))
    assert not [log for log in logs if re.search(r"Sanitizer|runtime error:", log)]


@pytest.fixture
def fleet(lab):
    return lab.aggregator()


@pytest.fixture
def needs_nginx():
    require(os.environ.get("NGINX"), "needs nginx, named by NGINX; run tests/run")


@pytest.fixture
def needs_alertmanager():
    require(os.environ.get("ALERTMANAGER"), "needs Alertmanager, named by ALERTMANAGER; run tests/run")


@pytest.fixture
def needs_cgroups():
    with open("/proc/self/mounts") as mounts:
        require(re.search(r" cgroup2 rw", mounts.read()), "needs a writable unified cgroup hierarchy")


@pytest.fixture(params=[8, 10], ids="net{}".format)
def dotnet(request):
    return Dotnet(request.param)
