"""A row of fields that changes from frame to frame."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Colormap, to_rgb
from PIL import Image
from scipy.spatial import KDTree

from flowmodes.plots.panels import Board, Panel
from flowmodes.plots.style import BLUE, literal, styled

DPI = 130
# What is written over a frame, and its panels.
Frame = tuple[str, Sequence[Panel]]


class _Palette:
    """The 256 colours of a GIF. One palette for all frames prevents flicker.

    Pillow's own search for the nearest colour is so coarse that it turns a field of zeros pink.
    """

    def __init__(self, colours: Colormap) -> None:
        white = np.ones(3)
        greys, lines = np.linspace(0 * white, white, 31), np.linspace(to_rgb(BLUE), white, 16)
        shades = np.vstack([colours(np.linspace(0, 1, 209))[:, :3], greys, lines])
        self.shades = (255 * shades).round().astype(np.uint8)
        self.nearest = np.full(2**24, -1, np.int16)  # filled as colours turn up

    def image(self, rgba: np.ndarray) -> Image.Image:
        codes = rgba.view("<u4")[..., 0] & 0xFFFFFF
        new = np.unique(codes[self.nearest[codes] < 0])
        self.nearest[new] = KDTree(self.shades).query(new[:, None] >> [0, 8, 16] & 255)[1]
        image = Image.fromarray(self.nearest[codes].astype(np.uint8))
        image.putpalette(self.shades.tobytes())
        return image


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
                palette = _Palette(board.painter.colours)
            board.note.set_text("")
            for axes in board.axes:
                for artist in (*axes.images, *axes.collections, *axes.lines, *axes.patches):
                    artist.remove()
                axes.set_title("")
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
        yield palette.image(np.asarray(canvas.buffer_rgba()))
