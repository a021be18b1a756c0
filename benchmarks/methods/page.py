"""The results as Markdown tables and one picture."""

from pathlib import Path

from matplotlib.figure import Figure
from runs import ROWS

from mihc_cli.methods import Method


def _table(headings: list[str], rows: list[list[str]]) -> None:
    print("", *(f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)), sep="\n")


def print_tables(results: dict[str, dict]) -> None:
    scored = {name: result for name, result in results.items() if "mean" in result}
    classes = [n for result in list(scored.values())[:1] for n, row in result["classes"].items() if row["in_mean"]]
    for key in ("cell_f1", "segment_f"):
        rows = [
            [
                name,
                *(f"{result['classes'][each][key]:.2f}" for each in classes),
                f"{result['mean'][key]:.3f}",
                "{:.2f}–{:.2f}".format(*result["mean"][f"{key}_interval"]),
                *((f"{result['seconds'] / 60:.1f}", f"{result['speed']:.2g}") if key == "cell_f1" else ()),
            ]
            for name, result in scored.items()
        ]
        _table([key, *classes, "Mean", "95%", *(("Training, min", "mm²/s") if key == "cell_f1" else ())], rows)
    keys = ("ssim", "simulated_ssim", "simulated_r")
    _table(["Maps", *keys], [[name, *(f"{r[key]:.3f}" for key in keys)] for name, r in results.items() if "ssim" in r])


def plot_curves(results: dict[str, dict], path: Path) -> None:
    figure = Figure((11, 3.6), layout="constrained")
    cells, segments, shares = figure.subplots(1, 3, sharey=True)
    default = {run.share: results[n] for n, run in ROWS.items() if run.method == Method.DEFAULT and n in results}
    for axes, key, title in ((cells, "cell_f1", "Cell F1"), (segments, "segment_f", "Segment F")):
        for name, result in results.items():
            if curve := result.get("curve"):
                axes.plot([seconds / 60 for seconds, _ in curve], [mean[key] for _, mean in curve], "o-", label=name)
        if whole := default.get(1):
            axes.plot(whole["seconds"] / 60, whole["mean"][key], "k*", markersize=12, label="default")
        axes.set(title=title, xlabel="Minutes of training on one core", xlim=0, ylim=(0.3, 1))
    cells.legend(loc="lower right", fontsize=8, ncols=2)
    means = [default[share]["mean"] for share in sorted(default)]
    percents = [100 * share for share in sorted(default)]
    shares.plot(percents, [mean["cell_f1"] for mean in means], "ko-", label="default")
    shares.fill_between(
        percents, *([m["cell_f1_interval"][end] for m in means] for end in (0, 1)), color="k", alpha=0.12
    )
    if semi := results.get(Method.SEMI_UNMIX_AE):
        shares.axhline(semi["mean"]["cell_f1"], color="C2", linestyle="--", label="semi-unmix-ae, every dot")
    shares.set(title="Cell F1 by share of labels", xlabel="% of the dotted regions")
    shares.legend(loc="lower right", fontsize=8)
    for axes in (cells, segments, shares):
        axes.grid(alpha=0.25)
    figure.savefig(path, dpi=100)
