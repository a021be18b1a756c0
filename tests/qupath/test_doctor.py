import shutil

from qupath.support import cells_at, mihc, qupath_files, send
from slide_files import textured, write_pyramid

from mihc_cli.shipped import shipped_folder
from mihc_cli.workflows.doctor import doctor


def texts(findings, level):
    return [f"{finding.topic}: {finding.text}" for finding in findings if finding.level == level]


def test_a_machine_without_qupath_has_no_problem(tmp_path):
    result = mihc("doctor", cwd=tmp_path)
    assert result.returncode == 0
    assert all(word in result.stdout for word in ("QuPath: Not found", "PAQUO_QUPATH_DIR", "Device:", "SVS"))


def test_the_installed_qupath_is_started(qupath, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert texts(doctor(), "ok")[0].startswith("QuPath: 0.")


def test_each_problem_of_a_project_comes_with_its_fix(project):
    send(project, cells_at([(5, 5)]))
    shutil.copy(shipped_folder("models") / "pdac7.toml", project.mihc_folder / "panel.toml")
    project.entries[1].image_path.unlink()
    project.entries[4].data_path.write_bytes(b"")
    files = qupath_files(project)

    findings = doctor([project.path])

    missing, unopened, rotated, damaged = texts(findings, "problem")
    assert "côlon 02.tif is missing. Open the project in QuPath" in missing
    assert all("has no pixel size. Set Pixel width" in text for text in (unopened, rotated))
    assert "is incomplete" in damaged
    notes = "\n".join(texts(findings, "note"))
    assert "tumour-01.png: Results are waiting" in notes
    assert "The dots of FoxP3 dots match no stain" in notes
    assert "The dots of CD8" not in notes
    assert qupath_files(project) == files


def test_a_problem_makes_the_command_fail(tmp_path):
    result = mihc("doctor", tmp_path / "absent.qpproj")
    assert (result.returncode, result.stderr) == (1, "Error: Problems to fix: 1.\n")


def test_dots_are_counted_by_class_and_unused_ones_are_named(tmp_path):
    for stem, rows in (("a", "1,1,CD8\n2,2,\n99,1,CD8"), ("b", "1,1,cd8 ")):
        write_pyramid(tmp_path / f"{stem}.tif", textured(64, 64))
        (tmp_path / f"{stem}.csv").write_text(f"x,y,class\n{rows}")
    (tmp_path / "b.xlsx").touch()
    findings = doctor([tmp_path])
    assert "Project: 2 images. Dots: CD8 3" in texts(findings, "ok")
    notes = "\n".join(texts(findings, "note"))
    assert all(text in notes for text in ("nor a name: 1", "outside the image: 1", "b.xlsx is passed over"))
