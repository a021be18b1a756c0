"""The installed scripts and the Bridge behind them, run headless by QuPath's Groovy."""

import json
import sys
from pathlib import Path

import pytest
from qupath.support import cells_at, draft_at, in_qupath, mihc, objects_in, ours, qupath_files

from mihc_cli.qupath import store
from mihc_cli.qupath.project import SCREEN_VARIABLE, open_project
from mihc_cli.workflows import install_scripts as installer

ROW = [(x, 190) for x in range(20, 100, 10)]


@pytest.fixture
def installed(project):
    installer.install_scripts(project.folder / "scripts")
    return project


@pytest.fixture
def stand_in(project, monkeypatch):
    """Install the scripts with a Python program in place of mihc, at a path that a shell or Groovy would garble."""

    def install(code):
        program = project.folder / 'my $HOME \\ "mihc"'
        program.write_text(f"#!{sys.executable}\nimport json, os, shutil, sys, time\n{code}")
        program.chmod(0o755)
        monkeypatch.setattr(installer, "_executable", lambda: program)
        installer.install_scripts(project.folder / "scripts")
        return program

    return install


def test_install_scripts_names_the_executable_and_the_one_step(tmp_path):
    result = mihc("install-scripts", tmp_path / "scripts")
    assert f"Startup script path to {tmp_path / 'scripts' / 'mihc_menu.groovy'}" in result.stdout
    scripts = list((tmp_path / "scripts").iterdir())
    assert len(scripts) == 9
    assert all(Path(sys.executable).with_name("mihc").as_posix() in script.read_text() for script in scripts)


def test_the_command_gets_an_argument_list_and_the_unsaved_edits(qupath, project, stand_in, tmp_path, monkeypatch):
    seen = tmp_path / "screen.json"
    stand_in(f"print(json.dumps(sys.argv[1:])); shutil.copy(os.environ['{SCREEN_VARIABLE}'], {str(seen)!r})")
    saved = project.entries[1].annotations()
    output = in_qupath(
        project,
        """hierarchy.selectionModel.setSelectedObject(annotate(ROIs.createRectangleROI(1, 2, 30, 40, plane), 'Größe'))
        def metadata = new qupath.lib.images.servers.ImageServerMetadata.Builder(image.server.metadata)
        image.updateServerMetadata(metadata.pixelSizeMicrons(0.3, 0.3).build())
        runScript('annotate_selection', ['--panel', 'a b; c'])""",
        entry=1,
        save=False,
    )
    assert json.loads(output) == ["annotate", "--within", "mihc selection", "--panel", "a b; c", str(project.path)]

    monkeypatch.setenv(SCREEN_VARIABLE, str(seen))
    [entry] = open_project(project.path).entries
    assert (entry.id, entry.mpp, entry.image_type) == (2, 0.3, "BRIGHTFIELD_H_DAB")
    assert entry.image_path == project.entries[1].image_path
    assert entry.annotations()[:-2] == saved
    assert [(each.class_name, each.geometry.area) for each in entry.annotations()[-2:]] == [
        ("Größe", 1200),
        ("mihc selection", 1200),
    ]


def test_the_commands_own_error_is_what_the_user_sees(qupath, installed):
    output = in_qupath(installed, "runScript('annotate_image', ['--panel', 'nothing'])", save=False)
    assert output.splitlines()[-1].startswith("Thrown MihcException: Error: There is no panel nothing")


@pytest.mark.parametrize(
    ("script", "message"), [("annotate_selection", "Select one or more areas"), ("mark_reviewed", "Select the Draft*")]
)
def test_a_command_that_needs_a_selection_says_so(qupath, installed, script, message):
    assert message in in_qupath(installed, f"runScript('{script}')", save=False)


def test_an_executable_that_has_moved(qupath, project, stand_in):
    stand_in("").unlink()
    assert "Run `mihc install-scripts` again" in in_qupath(project, "runScript('train')", save=False)


def test_run_for_project_trains_once_and_annotates_each_image(qupath, project, stand_in):
    stand_in("print(sys.argv[1])")
    code = "[runScript('train', [], false), runScript('train'), runScript('annotate_image', [], false)]*.trim()"
    assert in_qupath(project, code, save=False) == ["", "train", "annotate"]


def test_cancelling_stops_the_command(qupath, project, stand_in):
    program = stand_in("print(os.getpid()); time.sleep(600)")
    code = """def lines = new java.util.concurrent.LinkedBlockingQueue()
        def host = new mihc.Host(project: project, current: image, log: { lines << it })
        def bridge = new mihc.Bridge(executable: program, host: host)
        def thread = Thread.start { try { bridge.train() } catch (InterruptedException error) { lines << 'cancelled' } }
        def process = ProcessHandle.of(lines.take() as long).get()
        thread.interrupt()
        process.onExit().get(60, java.util.concurrent.TimeUnit.SECONDS)
        lines.take()"""
    assert in_qupath(project, code, save=False, program=str(program)) == "cancelled"


def test_import_fills_the_open_image_on_screen_and_the_others_on_disk(qupath, installed):
    for entry in installed.entries[:3]:
        store.store_cells(entry, [cells_at(ROW, 1)], "cells", None, {})
    open_file = installed.entries[0].data_path
    saved = open_file.read_bytes()

    output, count, unsaved, changed = in_qupath(
        installed,
        """annotate(ROIs.createPointsROI(5, 5, plane), 'Unsaved')
        def output = runScript('import_results') + runScript('import_results')
        [output, hierarchy.detectionObjects.size(), ofClass('Unsaved').size(), image.changed]""",
        save=False,
    )

    assert output.count("8 detections added") == 3
    assert "Nothing is waiting" in output
    assert (count, unsaved, changed) == (5 + len(ROW), 1, True)
    assert open_file.read_bytes() == saved
    assert set(ours(objects_in(installed, 1))) == set(ours(objects_in(installed, 2))) == set(ROW)
    assert "Célula: rara" in in_qupath(installed, "project.pathClasses*.toString()", save=False)


def test_a_damaged_image_does_not_stop_the_others_import(qupath, installed):
    for entry in installed.entries[1:3]:
        store.store_cells(entry, [cells_at(ROW)], "cells", None, {})
    damaged = installed.entries[1].data_path
    damaged.write_bytes(damaged.read_bytes()[:3000])
    before = qupath_files(installed)[damaged]

    assert "is incomplete" in in_qupath(installed, "runScript('import_results')", save=False).splitlines()[-1]
    assert qupath_files(installed)[damaged] == before
    assert set(ours(objects_in(installed, 2))) == set(ROW)


def test_selecting_a_drafts_dots_marks_that_draft_alone(qupath, installed):
    first, second = draft_at(280, 20), draft_at(280, 60)
    store.store_drafts(installed.entries[0], first + second)
    in_qupath(
        installed,
        """runScript('import_results')
        hierarchy.selectionModel.setSelectedObject(ofClass('B cell').find { it.getROI().boundsY < 50 })
        runScript('mark_reviewed')""",
    )
    objects = objects_in(installed)
    assert (objects[first[0].id].class_name, objects[second[0].id].class_name) == ("Region*", "Draft*")
