import fnmatch
import os
import re

import pytest
from dotnet import Dotnet
from harness import open_lab, require


def pytest_addoption(parser):
    parser.addoption("--without", metavar="ID,...", default="",
                     help="leave out the cases that have one of these parameters, such as net8, or fit one as a glob")


def pytest_collection_modifyitems(config, items):
    for unwanted in filter(None, config.getoption("without").split(",")):
        items[:] = [item for item in items if not fnmatch.filter(re.split(r"[][-]", item.name), unwanted)]


@pytest.fixture
def lab():
    with open_lab() as lab:
        yield lab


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
