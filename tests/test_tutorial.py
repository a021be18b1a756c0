import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from mihc_cli.cli.main import app
from mihc_cli.workflows import demo

TUTORIAL = Path(__file__).parents[1] / "docs" / "tutorial.md"


def test_the_tutorial_runs_as_written_on_fewer_scans_and_steps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "DOTTED_FIELDS", 1)
    monkeypatch.setattr(demo, "SCAN_SEEDS", demo.SCAN_SEEDS[:1])
    text = TUTORIAL.read_text(encoding="utf-8")
    for command in re.findall(r"^```sh\nmihc (.*)\n```", text, re.MULTILINE):
        run = CliRunner().invoke(app, shlex.split(re.sub(r"--steps \d+", "--steps 2", command)), catch_exceptions=False)
        assert run.exit_code == 0, run.output
    exec(re.search(r"```python\n(.*?)```", text, re.DOTALL)[1], {})

    assert "scan-1.tif outside 0 to 25 µm" in capsys.readouterr().out
    page = Path("study/mihc/report/report.html").read_text(encoding="utf-8")
    assert "Dots used in training, in fully dotted regions" in page and "of all cells except Unstained" in page
    assert all(TUTORIAL.with_name(name).is_file() for name in re.findall(r"\]\(([^)#]+)", text))
