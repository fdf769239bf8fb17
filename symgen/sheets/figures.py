"""A plot or a diagram as an image."""

import base64
import io
import math
import warnings
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from symgen.record.sheet import Field, Plot, Series
from symgen.sheets.plates import LabelledDiagram
from symgen.sheets.writers.page import tidy

Picture = Plot | LabelledDiagram
INCHES = (5.2, 3.1)
COLOURS = ("#1f4e79", "#b5451b", "#2e7d4f", "#7a4b94", "#8a6d1a")
OWN_FONT = "DejaVu Sans"
NEUTRAL = "#4d4d4d"
BAR_COLOURS = ("#c3d0de", "#ecc5b3", "#bcdcc8")
# Without dates, the same plot is the same file.
METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
DASHES = ("-", (0, (6, 2)), "-.", ":")
"""A photocopy loses the colours."""


def _colour(number: int) -> str:
    return NEUTRAL if number < 0 else COLOURS[number % len(COLOURS)]


def _draw_field(axes: Any, field: Field) -> None:
    grid, colour = (field.x, field.y, field.values), _colour(field.colour)
    if max(map(max, field.values)) > 0:
        if field.filled:
            axes.contourf(*grid, levels=[0, 1e300], colors=[colour], alpha=0.13)
        if min(map(min, field.values)) < 0:
            axes.contour(*grid, levels=[0], colors=[NEUTRAL if field.filled else colour], linewidths=0.9)


def _draw_series(axes: Any, series: Series, number: int) -> Any:
    """Returns what the legend shows."""
    if series.kind == "bars" and series.width:
        return axes.bar(series.x, series.y, series.width, color=_colour(number))
    if series.kind == "bars":
        width = series.x[1] - series.x[0] if len(series.x) > 1 else 0.8
        colour = BAR_COLOURS[number % len(BAR_COLOURS)]
        return axes.bar(series.x, series.y, width, color=colour, edgecolor="white", linewidth=0.5)
    if series.kind == "area":
        return axes.fill_between(series.x, series.y, series.floor, color=_colour(number), alpha=0.3, linewidth=0)
    if series.kind == "threshold":
        upright = axes.get_xaxis_transform()
        return axes.vlines(series.x, 0, 1, transform=upright, color=_colour(number), linestyle="--", linewidth=1)
    if series.kind == "rings":
        return axes.plot(series.x, series.y, "o", color=_colour(number), fillstyle="none", markersize=6.5, mew=0.6)[0]
    style, size = "-" if series.kind == "line" else "o", 3.5 if series.colour is None else 2.6
    return axes.plot(series.x, series.y, style, color=_colour(number), linewidth=series.thickness, markersize=size)[0]


def _fonts_for(text: str) -> tuple[list[str], dict[int, str]]:
    """Matplotlib's own, and then installed fonts for the scripts that it lacks; and code points for the rest."""
    from matplotlib.font_manager import fontManager, get_font

    families, missing = [OWN_FONT], set(map(ord, text))
    fonts = [font for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400)]
    for font in sorted(fonts, key=lambda font: (font.name != OWN_FONT, font.name)):
        # Last Resort has only boxes, and Matplotlib's list may hold fonts that have since been removed.
        if missing and "Last Resort" not in font.name and Path(font.fname).is_file():
            found = missing & get_font(font.fname).get_charmap().keys()
            families += [font.name] if found else []
            missing -= found
    return families, {code: f"[U+{code:04X}]" for code in missing}


def draw(picture: Picture, image_format: str) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure, image = Figure(figsize=INCHES), io.BytesIO()
    if isinstance(picture, Plot) and len(picture.images):
        _draw_images(figure, picture.images)
    elif isinstance(picture, Plot):
        _draw_plot(figure, picture)
    else:
        families, code_points = _fonts_for(tidy(picture.text))
        picture.draw(figure, INCHES[0], lambda text: tidy(text).translate(code_points), families)
    with warnings.catch_warnings(), rc_context({"svg.hashsalt": "symgen"}):
        warnings.filterwarnings("ignore", "constrained_layout not applied")  # A very long label is cut off instead.
        figure.savefig(image, format=image_format, dpi=150, metadata=METADATA[image_format])
    return image.getvalue()


def _draw_images(figure: Any, vectors: Any) -> None:
    """On one scale, which is centred on zero where there are both signs."""
    values = np.asarray(vectors, float)
    side, most = math.isqrt(values.shape[1]), abs(values).max() or 1
    is_signed = values.min() < -most / 4 and values.max() > 0
    looks = {"cmap": "RdBu_r", "vmin": -most, "vmax": most} if is_signed else {"cmap": "Greys"}
    looks = {"vmin": values.min(), "vmax": values.max()} | looks
    tiles = values.reshape(-1, side, side) if side > 2 and side**2 == values.shape[1] else values[None]
    columns = min(len(tiles), 8)
    rows = -(-len(tiles) // columns)
    figure.set_size_inches(INCHES[0], INCHES[0] * rows / 8 if tiles.ndim == 3 and len(tiles) > 1 else 2)
    figure.set_layout_engine("constrained")
    for axes, tile in zip_longest(figure.subplots(rows, columns, squeeze=False).flat, tiles):
        axes.set(xticks=[], yticks=[], visible=tile is not None)
        if tile is not None:
            axes.imshow(tile, interpolation="nearest", aspect="equal" if len(tiles) > 1 else "auto", **looks)


def embedded(picture: Picture, image_format: str = "svg") -> str:
    """As an address that holds the image itself."""
    kind = "svg+xml" if image_format == "svg" else image_format
    return f"data:image/{kind};base64,{base64.b64encode(draw(picture, image_format)).decode()}"


def _draw_plot(figure: Any, plot: Plot) -> None:
    texts = [plot.x_label, plot.y_label, *plot.ticks, *(series.label for series in plot.series)]
    families, code_points = _fonts_for(tidy("".join(texts)))

    def shown(text: str) -> str:
        return tidy(text).translate(code_points)

    figure.set_layout_engine("constrained")
    axes = figure.subplots()
    for field in plot.fields:
        _draw_field(axes, field)
    handles = []
    for place, series in enumerate(plot.series):
        nth = sum((earlier.kind == "bars") == (series.kind == "bars") for earlier in plot.series[:place])
        handles.append(_draw_series(axes, series, nth if series.colour is None else series.colour))
    curves = [handle for handle, own in zip(handles, plot.series, strict=True) if own.kind == "line" and own.label]
    for curve, dashes in zip(curves, DASHES if len(curves) <= len(DASHES) else (), strict=False):
        curve.set_linestyle(dashes)
    labels = [axes.set_xlabel(shown(plot.x_label)), axes.set_ylabel(shown(plot.y_label))]
    for side in ("x", "y"):
        if not plot.fields and all(value % 1 == 0 for series in plot.series for value in getattr(series, side)):
            axes.locator_params(side, integer=True)
    if plot.ticks:
        crowded = sum(map(len, plot.ticks)) > 50
        axes.set_xticks(range(len(plot.ticks)))
        slant: dict[str, Any] = {"rotation": 45, "horizontalalignment": "right"} if crowded else {}
        labels += axes.set_xticklabels([shown(tick) for tick in plot.ticks], **slant)
    named = [(handle, series.label) for handle, series in zip(handles, plot.series, strict=True) if series.label]
    if named:
        # Among coloured points, a legend's own would pass for data, and bars leave it no room.
        is_full = any(own.kind == "bars" or (own.kind == "points" and own.colour is not None) for own in plot.series)
        beside: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_full else {}
        # Matplotlib drops a label that starts with an underscore, so the text is set afterwards.
        legend = axes.legend([handle for handle, _ in named], ["label"] * len(named), frameon=False, **beside)
        for entry, (_, label) in zip(legend.get_texts(), named, strict=True):
            entry.set_text(shown(label))
            labels.append(entry)
    for text in labels:
        text.set(parse_math=False, usetex=False, fontsize=9, fontfamily=families)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
