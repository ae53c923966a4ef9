"""Jinja2 templates for self-contained HTML pages, and the function that renders them."""

import base64
import hashlib
from collections.abc import Iterable
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined


def _concatenate_scripts(file_names: Iterable[str]) -> str:
    return "".join(files(__name__).joinpath(file_name).read_text("utf-8") for file_name in file_names)


def _compute_script_hash(script: str) -> str:
    """Return the hash source with which a content security policy allows `script` inline."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


_ENVIRONMENT = Environment(
    loader=PackageLoader("go_engine"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_ENVIRONMENT.filters |= {"concatenate_scripts": _concatenate_scripts, "compute_script_hash": _compute_script_hash}
_ENVIRONMENT.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render_template(template_name: str, /, **context: object) -> str:
    """Render a template of this directory. Every value in `context` is HTML-escaped where it is inserted."""
    return _ENVIRONMENT.get_template(template_name).render(context)
