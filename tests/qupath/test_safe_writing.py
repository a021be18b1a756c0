"""Whatever goes wrong during a write, the user's objects survive and the command ends."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from qupath.support import cells_at, in_qupath, mihc, objects_in, ours, qupath_files, send

from mihc_cli.errors import MihcError
from mihc_cli.qupath import java, qpdata, store
from mihc_cli.qupath import project as project_module
from mihc_cli.workflows.sync import sync

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the faults are made with Linux's tools")
GRID = [(10 * column, 300 + 10 * row) for row in range(50) for column in range(100)]
KILLS = 50
WRITER = """
import sys
from pathlib import Path
from mihc_cli.qupath.project import open_project
from qupath.support import cells_at, send
from qupath.test_safe_writing import GRID

project = open_project(Path(sys.argv[1]))
send(project, cells_at(GRID[:1]), entry=1)  # so that the kill falls in the write, and not in Java's start
print(flush=True)
send(project, cells_at(GRID))
print(flush=True)
"""


@pytest.fixture
def waiting(project):
    store.store_cells(project.entries[0], [cells_at(GRID)], "cells", None, {})
    return project


def assert_refused(result, project, files, cause):
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert cause in result.stderr
    assert qupath_files(project) == files


def test_a_kill_at_any_point_leaves_the_old_file_or_the_new(qupath, project):
    if qupath != os.environ["MIHC_TEST_QUPATH"].split(os.pathsep)[0]:
        pytest.skip("takes minutes, so it runs on the first installation only")
    data = project.entries[0].data_path
    original, users = data.read_bytes(), objects_in(project)

    def start():
        data.write_bytes(original)
        command = [sys.executable, "-c", WRITER, project.path]
        writer = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        assert writer.stdout.readline()
        return writer

    with start() as writer:
        began = time.monotonic()
        assert writer.stdout.readline()
        duration = time.monotonic() - began
    interrupted_copies = 0
    for point in range(KILLS):
        with start() as writer:
            time.sleep(duration * point / (KILLS - 1))
            # Every other time Java is left behind, and has to notice by itself.
            with suppress(ProcessLookupError):
                (os.kill if point % 2 else os.killpg)(writer.pid, signal.SIGKILL)
        interrupted_copies += (project.entries[0].results_folder / "snapshot.qpdata").exists()
        if data.read_bytes() != original:
            after = objects_in(project)
            assert {key: after[key] for key in users} == users
            assert len(after) == len(users) + len(GRID)
    assert interrupted_copies

    send(project, cells_at(GRID))
    after = objects_in(project)
    assert {key: after[key] for key in users} == users
    assert set(ours(after)) == set(GRID)
    assert not [*project.folder.rglob("data.qpdata.*"), *project.folder.rglob("snapshot*"), *project.folder.rglob(".*")]


def test_a_full_disk_changes_nothing_and_sync_finishes_later(qupath, waiting):
    files = qupath_files(waiting)
    waiting.entries[0].data_path.with_name("data.qpdata.mihc").symlink_to("/dev/full")
    assert_refused(mihc("sync", waiting.path), waiting, files, "No space left")
    assert mihc("sync", waiting.path).returncode == 0
    assert set(ours(objects_in(waiting))) == set(GRID)


def test_a_disk_that_fills_halfway_through_the_copy_changes_nothing(qupath, waiting):
    import resource

    files = qupath_files(waiting)
    result = mihc("sync", waiting.path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000,) * 2))
    assert_refused(result, waiting, files, "is as it was")


def test_a_failure_while_storing_keeps_the_earlier_results(waiting):
    def chunks():
        yield cells_at(GRID[:5])
        raise OSError("No space left on device")

    path = store.results_path(waiting.entries[0])
    earlier = path.read_bytes()
    with pytest.raises(OSError, match="No space"):
        store.store_cells(waiting.entries[0], chunks(), "cells", None, {})
    assert [(each, each.read_bytes()) for each in path.parent.iterdir()] == [(path, earlier)]


@pytest.mark.parametrize("folder", ["data/1", "."])
def test_a_read_only_folder_is_refused(qupath, waiting, folder):
    files = qupath_files(waiting)
    for path in [waiting.folder / folder, *(waiting.folder / folder).rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    as_a_user = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] if os.geteuid() == 0 else []
    command = [*as_a_user, Path(sys.executable).with_name("mihc"), "sync", waiting.path]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert_refused(result, waiting, files, "enied")


def test_a_damaged_file_is_neither_read_as_empty_nor_overwritten(qupath, waiting):
    entry = waiting.entries[0]
    whole = entry.data_path.read_bytes()
    cut = [whole[:size] for size in (0, 100, len(whole) // 2, len(whole) - 1)]
    for damaged in [*cut, whole[:5000] + whole[-6:], whole[:5000] + bytes(999) + whole[5999:]]:
        entry.data_path.write_bytes(damaged)
        for action in (entry.annotations, lambda: send(waiting, cells_at(GRID[:1]))):
            with pytest.raises(MihcError, match=r"data\.qpdata (is incomplete|cannot be read)"):
                action()
        assert entry.data_path.read_bytes() == damaged


def test_a_file_from_a_newer_qupath_is_neither_read_as_empty_nor_overwritten(qupath, waiting):
    entry = waiting.entries[0]
    newer = entry.data_path.read_bytes().replace(b"RectangleROI", b"HexagonalROI")
    entry.data_path.write_bytes(newer)
    for action in (entry.annotations, lambda: send(waiting, cells_at(GRID[:1]))):
        with pytest.raises(MihcError, match="HexagonalROI"):
            action()
    assert entry.data_path.read_bytes() == newer


def test_qupaths_backup_from_an_interrupted_save_is_not_hidden(qupath, waiting):
    data = waiting.entries[0].data_path
    data.rename(data.with_name("data.qpdata.bkp"))
    with pytest.raises(MihcError, match="incomplete"):
        send(waiting, cells_at(GRID[:1]))
    assert not data.exists()


def test_a_save_during_the_merge_is_merged_again(qupath, waiting, tmp_path):
    entry = waiting.entries[0]
    entry.data_path.chmod(0o660)
    original = entry.data_path.read_bytes()
    in_qupath(waiting, "annotate(ROIs.createPointsROI(5, 5, plane), 'Meanwhile')")
    saved_meanwhile = entry.data_path.read_bytes()
    entry.data_path.write_bytes(original)
    # A pipe in place of the results holds the merge just after it has copied the image's file.
    results = store.results_path(entry)
    real_results = results.rename(tmp_path / "cells.geojson")
    os.mkfifo(results)
    arguments = {"data": str(entry.data_path), "builder": entry.builder, "results": str(entry.results_folder)}

    with ThreadPoolExecutor() as pool:
        merging = pool.submit(java.call, "merge", **arguments)
        with results.open("wb") as pipe, suppress(BrokenPipeError):
            entry.data_path.write_bytes(saved_meanwhile)
            entry.data_path.chmod(0o660)
            results.unlink()
            shutil.copy(real_results, results)
            pipe.write(real_results.read_bytes())
        merging.result()

    objects = objects_in(waiting)
    assert "Meanwhile" in {each.class_name for each in objects.values()}
    assert set(ours(objects)) == set(GRID)
    assert stat.S_IMODE(entry.data_path.stat().st_mode) == 0o660


def test_damaged_results_are_refused(qupath, waiting):
    files, results = qupath_files(waiting), store.results_path(waiting.entries[0])
    results.write_bytes(results.read_bytes()[:100_000])
    assert "cells.geojson is damaged" in sync(waiting.path).failed[0]
    assert qupath_files(waiting) == files


def test_a_second_run_is_turned_away_until_the_first_ends_or_is_killed(project, monkeypatch):
    monkeypatch.setattr(project_module, "LOCK_WAIT_SECONDS", 0.1)
    hold = (
        "import sys, pathlib; from mihc_cli.qupath.project import open_project\n"
        "with open_project(pathlib.Path(sys.argv[1])).exclusive(): print(flush=True); input()"
    )
    command = [sys.executable, "-c", hold, project.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(MihcError, match="Another mihc run"):
            send(project, cells_at(GRID[:1]))
        first.kill()
    assert send(project, cells_at(GRID[:1])).outcome == "waiting"
    assert len(qpdata.read_annotations(project.entries[0].data_path)) == 19


@pytest.mark.parametrize("fault", ["cut short", "unwritable"])
def test_a_faulty_cache_of_the_compiled_merge_changes_nothing(qupath, waiting, tmp_path, monkeypatch, fault):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache := tmp_path / "cache"))
    if fault == "unwritable":
        cache.touch()
    else:
        mihc("doctor", waiting.path)  # which reads the dots through QuPath
        [archive] = cache.glob("mihc/*.jar")
        archive.write_bytes(archive.read_bytes()[:5000])
    assert mihc("sync", waiting.path).returncode == 0
    assert len(ours(objects_in(waiting))) == len(GRID)
