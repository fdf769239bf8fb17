"""A Plot as an image."""

import io
from typing import Any

from symgen.model.sheet import Plot
from symgen.sheets.writers.page import tidy

COLOURS = ("#1f4e79", "#b5451b", "#2e7d4f", "#7a4b94", "#8a6d1a")
BAR_COLOURS = ("#c3d0de", "#ecc5b3", "#bcdcc8")
# Without dates, the same plot is the same file.
METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}


def draw(plot: Plot, image_format: str) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.2, 3.1), layout="constrained")
    axes = figure.subplots()
    handles: list[Any] = []
    for place, series in enumerate(plot.series):
        nth = sum((earlier.kind == "bars") == (series.kind == "bars") for earlier in plot.series[:place])
        if series.kind == "bars":
            width = series.x[1] - series.x[0] if len(series.x) > 1 else 0.8
            colour = BAR_COLOURS[nth % len(BAR_COLOURS)]
            handles.append(axes.bar(series.x, series.y, width, color=colour, edgecolor="white", linewidth=0.5))
        else:
            style = "-" if series.kind == "line" else "o"
            colour = COLOURS[nth % len(COLOURS)]
            handles += axes.plot(series.x, series.y, style, color=colour, linewidth=1.5, markersize=3.5)
    labels = [axes.set_xlabel(tidy(plot.x_label)), axes.set_ylabel(tidy(plot.y_label))]
    if plot.ticks:
        crowded = sum(map(len, plot.ticks)) > 50
        axes.set_xticks(range(len(plot.ticks)))
        slant: dict[str, Any] = {"rotation": 45, "horizontalalignment": "right"} if crowded else {}
        labels += axes.set_xticklabels([tidy(tick) for tick in plot.ticks], **slant)
    named = [(handle, series.label) for handle, series in zip(handles, plot.series, strict=True) if series.label]
    if named:
        # Matplotlib drops a label that starts with an underscore, so the text is set afterwards.
        legend = axes.legend([handle for handle, _ in named], ["label"] * len(named), frameon=False)
        for entry, (_, label) in zip(legend.get_texts(), named, strict=True):
            entry.set_text(tidy(label))
            labels.append(entry)
    for text in labels:
        text.set(parse_math=False, usetex=False, fontsize=9)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=150, metadata=METADATA[image_format])
    return image.getvalue()
