"""Renders sections as one HTML file that needs no network, and plots as pictures."""

import base64
import io
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from specflow.report.sections import Plot, Section, show
from specflow.version import __version__
from specflow.whole_files import saving

_STYLE = {
    "text.parse_math": False,  # a class called $a$ is text
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "font.size": 9,
}


def render_plot(plot: Plot, file_format: str = "png") -> bytes:
    """A plot as the bytes of a picture file."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        figure = Figure(plot.size, dpi=150, layout="constrained")
        plot.draw(figure)
        figure.savefig(picture := io.BytesIO(), format=file_format)
    return picture.getvalue()


def write_report(
    path: str | Path, title: str, lead: str, sections: Sequence[Section], *, overwrite: bool = False
) -> None:
    """Write sections as one HTML file that needs no network."""
    import jinja2

    source = files("specflow.report").joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        title=title,
        lead=lead,
        sections=sections,
        version=__version__,
        show=show,
        picture=lambda plot: base64.b64encode(render_plot(plot)).decode(),
    )
    with saving(path, overwrite=overwrite) as temporary:
        temporary.write_text(page, encoding="utf-8")
