"""A row of fields that changes from frame to frame."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from flowmodes.plots.panels import Board, Panel
from flowmodes.plots.style import literal, styled

DPI = 130
# What is written over a frame, and its panels.
Frame = tuple[str, Sequence[Panel]]


def images(frames: Iterable[Frame], **options: Any) -> Iterator[Image.Image]:
    """The first frame fixes the layout and the colours. `options` are those of a `Board`."""
    board = None
    for text, panels in frames:
        with styled():
            if board is None:
                name = str(panels[0].field.name)
                board = Board([panels], name, note=literal(text, 200), **options)
                board.figure.set_dpi(DPI)
                canvas, background = FigureCanvasAgg(board.figure), None
            board.note.set_text("")
            for axes in board.axes:
                for artist in (*axes.images, *axes.collections, *axes.lines, *axes.patches):
                    artist.remove()
                axes.set_title("", y=1)
            # Ticks and labels take longer to draw than fields, so they are drawn only once.
            if background is None:
                canvas.draw()
                background = canvas.copy_from_bbox(board.figure.bbox)
            canvas.restore_region(background)
            board.note.set_text(", ".join([literal(text, 200), *board.remarks]))
            board.figure.draw_artist(board.note)
            for axes, panel in zip(board.axes, panels, strict=True):
                board.paint(axes, panel, board.painter.view.of(panel.field), panel.title)
                content = *axes.images, *axes.collections, *axes.lines, *axes.patches
                for artist in (*content, *axes.spines.values(), axes.title):
                    axes.draw_artist(artist)
        yield Image.fromarray(np.asarray(canvas.buffer_rgba())[..., :3])
