"""Self-contained HTML pages. Whatever is put into one stays text."""

from pathlib import Path
from typing import Any

import jinja2

from allskyz._version import __version__
from allskyz.files import save_text
from allskyz.report.figures import embedded


def write_page(path: Path, template: str, **content: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("allskyz.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {"embedded": embedded, "style": format}
    save_text(path, environment.get_template(template).render(version=__version__, **content))
