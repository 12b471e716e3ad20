"""A report as one HTML file that needs no network: figures, style and script are all inside it."""

import base64
import io
import re
from dataclasses import asdict, dataclass
from functools import partial
from importlib.metadata import version

import jinja2
from markupsafe import Markup
from matplotlib.figure import Figure
from matplotlib.text import Text

from metrowalk.report.direction import splitter
from metrowalk.report.page_content import Illustration, Report
from metrowalk.report.page_draws import gallery
from metrowalk.results.digits import printable

CSS_PIXELS_PER_INCH = 96
FIGURE_DPI = 150  # Sharp on a phone or a dense screen.
PHONE_INCHES = 3.7
LEAST_POINTS = 7  # A figure scrolls sideways sooner than shrink its text below this, about 9 pixels.


@dataclass(frozen=True)
class Image:
    """Sizes are in CSS pixels, at which the figure's text matches the page's."""

    url: str
    width: int
    height: int


@dataclass(frozen=True)
class Picture:
    caption: str | None
    image: Image
    least_width: int
    for_phones: Image | None


def render_page(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("metrowalk.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    names = splitter(printable(row[0]) for row in report.table.rows)
    environment.filters |= {"printable": printable, "prose": partial(_prose, names), "image": _image}
    return environment.get_template("page.html").render(
        report=report,
        pictures=[_picture(each) for each in report.illustrations if each.caption],
        gallery=gallery(report.draws) if report.draws else None,
        settling=asdict(report.settling()) if report.settling else None,
        version=version("metrowalk"),
    )


def _prose(names: re.Pattern[str], text: object) -> Markup:
    """Escaped text in which each right-to-left name is isolated."""
    pieces = names.split(printable(text))
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(each) if i % 2 else each for i, each in enumerate(pieces)
    )


def _picture(illustration: Illustration) -> Picture:
    figure = illustration.draw()
    image = _image(figure)
    if illustration.can_narrow:
        figure.set_figwidth(PHONE_INCHES)
        return Picture(illustration.caption, image, 0, _image(figure))
    smallest = min(float(text.get_fontsize()) for text in figure.findobj(Text) if text.get_text())
    return Picture(illustration.caption, image, round(image.width * LEAST_POINTS / smallest), None)


def _image(figure: Figure) -> Image:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=FIGURE_DPI)
    width, height = (round(CSS_PIXELS_PER_INCH * inches) for inches in figure.get_size_inches())
    return Image(f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}", width, height)
