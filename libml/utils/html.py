"""Self-contained HTML, in which users' text stays text."""

import base64
import io
from typing import Any

from PIL import Image


def rendered(package: str, **values: Any) -> str:
    """The package's page.html."""
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(package, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return templates.get_template("page.html").render(values).encode(errors="replace").decode()


def data_uri(picture: Image.Image, kind: str) -> str:
    """`kind` is PNG or JPEG."""
    picture.save(file := io.BytesIO(), kind, quality=85)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"
