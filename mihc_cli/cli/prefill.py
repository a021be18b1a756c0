"""What `mihc annotate --prefill` prints."""

from typing import TYPE_CHECKING

from mihc_cli.cli.terminal import console, print_counts, print_next

if TYPE_CHECKING:
    from mihc_cli.workflows.prefill import PrefillResult


def print_prefill(result: "PrefillResult", sources: str) -> None:
    console.print(f"Model: {result.model_path}")
    print_counts(result.dots, "Draft dots")
    for image in result.images:
        corners = "; ".join("{:.0f}, {:.0f}".format(*area.bounds) for area in image.areas)
        console.print(f"{image.name}: drafts at {corners}{f', in {image.path}' if image.path else ''}")
        for remark in image.delivery.remarks if image.delivery else ():
            console.print(f"{image.name}: {remark}")
    for message in dict.fromkeys(image.delivery.message for image in result.images if image.delivery):
        console.print(message)
    print_next(f"correct the dots in each Draft* region, set its class to Region*, save, then: mihc train {sources}")
