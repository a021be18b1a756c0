"""Tests that take `qupath` run once for each installation listed in MIHC_TEST_QUPATH; the rest run with none."""

import os
from pathlib import Path

import pytest
from qupath.support import HERE, copy_project

from mihc_cli.qupath import java

INSTALLATIONS = [path for path in os.environ.get("MIHC_TEST_QUPATH", "").split(os.pathsep) if path]
ABSENT = pytest.param(None, marks=pytest.mark.skip(reason="needs QuPath: list its folder in MIHC_TEST_QUPATH"))


@pytest.fixture(scope="session", params=INSTALLATIONS or [ABSENT], ids=lambda path: Path(path or "absent").name)
def installation(request):
    yield request.param
    java.stop()


@pytest.fixture(autouse=True)
def without_qupath(monkeypatch):
    monkeypatch.setenv(java.QUPATH_VARIABLE, "none")


@pytest.fixture
def qupath(installation, without_qupath, monkeypatch):
    monkeypatch.setenv(java.QUPATH_VARIABLE, installation)
    monkeypatch.setenv("PYTHONPATH", str(HERE.parent), prepend=os.pathsep)
    return installation


@pytest.fixture
def project(tmp_path):
    return copy_project(tmp_path)
