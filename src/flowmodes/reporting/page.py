"""A report as one self-contained HTML page, and its figures as files."""

import base64
import io
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from flowmodes.files import atomic, write_text

SCREEN_DPI = 130
FORMATS = ("png", "pdf")

# A file name, a caption, and the function that draws the figure.
Picture = tuple[str, str, Callable[[], Figure]]


@dataclass(frozen=True)
class Section:
    heading: str
    text: Sequence[str] = ()
    cautions: Sequence[str] = ()
    tables: Sequence[list[list[str]]] = ()  # each starts with its header row
    figures: Sequence[Picture] = ()
    listing: str = ""


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: list[Section]

    @property
    def pictures(self) -> list[Picture]:
        return [picture for section in self.sections for picture in section.figures]


def is_ours(file: Path) -> bool:
    """Whether a page has the head that the template gives it."""
    with file.open("rb") as stream:
        return b'initial-scale=1"> <link rel="icon" href="data:,">' in b" ".join(
            stream.read(400).split()
        )


def figure_files(name: str, folder: Path) -> list[Path]:
    return [folder / f"{name}.{suffix}" for suffix in FORMATS]


def write_page(page: Page, out: Path, figures: Path | None = None) -> None:
    """Write the page, and into the folder `figures` each figure at print quality."""
    images = {}
    # No file is replaced until every figure is drawn.
    with ExitStack() as drafts:
        for name, _, draw in page.pictures:
            figure, buffer = draw(), io.BytesIO()
            figure.savefig(buffer, format="png", dpi=SCREEN_DPI)
            images[name] = base64.b64encode(buffer.getvalue()).decode()
            figure.set_layout_engine("none")  # it is laid out now
            for file in figure_files(name, figures) if figures else []:
                figure.savefig(drafts.enter_context(atomic(file)))
        source = (files("flowmodes.reporting") / "page.html.jinja").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        write_text(out, template.render(page=page, images=images))
