"""`mihc doctor`."""

from mihc_cli.cli.options import Sources
from mihc_cli.cli.terminal import TerminalProgress, console
from mihc_cli.errors import MihcError

STYLES = {"ok": None, "note": "yellow", "problem": "red"}


def doctor(sources: Sources = None) -> None:
    """Check QuPath, the device, the slide readers and a project, and say how to fix what is wrong."""
    from mihc_cli.workflows import doctor as workflow

    findings = workflow.doctor(sources or (), progress=TerminalProgress())
    for finding in findings:
        console.print(f"{finding.level:8} {finding.topic}: {finding.text}", style=STYLES[finding.level])
    if problems := sum(finding.level == "problem" for finding in findings):
        raise MihcError(f"Problems to fix: {problems}.")
