"""A report as one self-contained HTML page, and its figures as files."""

import base64
import io
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from flowmodes.files import atomic, write_text
from flowmodes.plots.style import styled

SCREEN_DPI = 130
QUICK_PNG = {"compress_level": 3}
FORMATS = ("png", "pdf")
# In every page and figure, to tell it from a user's file of the same name.
MARK = "Written by flowmodes"
FORMAT_1_STYLE = "color: #1a1a1a; background: #fff; max-width: 62rem;"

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
    folded: Sequence["Section"] = ()  # details, which open at a click; empty ones are left out

    @property
    def pictures(self) -> list[Picture]:
        return [*self.figures, *(picture for part in self.folded for picture in part.pictures)]


@dataclass(frozen=True)
class Page:
    title: str
    subtitle: str
    sections: list[Section]

    @property
    def pictures(self) -> list[Picture]:
        return [picture for section in self.sections for picture in section.pictures]


def _holds(file: Path, text: str) -> bool:
    return file.is_file() and text.encode() in file.read_bytes()


def is_ours(file: Path, report: Path) -> bool:
    """Whether we wrote this page or figure. `report` is the page that it belongs to."""
    if _holds(file, MARK):
        return True
    # Format 1 had no mark. Its page is known by its style, and its figures come in pairs.
    paired = all(file.with_suffix(f".{suffix}").is_file() for suffix in FORMATS)
    unmarked = _holds(report, FORMAT_1_STYLE) and not _holds(report, MARK)
    return unmarked and (file == report or paired)


def figure_files(page: Page, folder: Path) -> list[Path]:
    return [folder / f"{name}.{suffix}" for name, _, _ in page.pictures for suffix in FORMATS]


def write_page(page: Page, out: Path | None, figures: Sequence[Path] = ()) -> None:
    """Write the page, and at print quality the `figures`, which are some of its `figure_files`."""
    images = {}
    # No file is replaced until every figure is drawn.
    with ExitStack() as drafts:
        for name, _, draw in page.pictures:
            figure, buffer = draw(), io.BytesIO()
            figure.savefig(buffer, format="png", dpi=SCREEN_DPI, pil_kwargs=QUICK_PNG)
            images[name] = base64.b64encode(buffer.getvalue()).decode()
            with styled():
                figure.set_layout_engine(None)  # it is laid out now
            for file in (file for file in figures if file.stem == name):
                mark = {"Creator": f"{MARK} as {file.name}"}
                figure.savefig(drafts.enter_context(atomic(file)), metadata=mark)
        source = (files("flowmodes.reporting") / "page.html.jinja").read_text(encoding="utf-8")
        template = jinja2.Template(source, autoescape=True, trim_blocks=True)
        if out:
            write_text(out, f"{template.render(page=page, images=images)}\n<!-- {MARK} -->\n")


def renew_report(page: Page, folder: Path, draft: Path) -> bool:
    """Write into `draft` what replaces our report and figures in `folder`. A user's files stay.

    False if the report there is a user's.
    """
    report, figures = folder / "report.html", figure_files(page, folder / "figures")
    free = not os.path.lexists(report) or is_ours(report, report)
    renewed = [draft / "figures" / file.name for file in figures if is_ours(file, report)]
    write_page(page, draft / report.name if free else None, renewed)
    for file in set(folder.glob("figures/*.p??")) - set(figures):
        if _holds(file, f"{MARK} as {file.name}"):  # a copy under another name is the user's
            file.unlink()  # it shows the earlier model, and has no successor
    return free
