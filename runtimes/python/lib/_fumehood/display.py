"""Shows objects as a notebook does: as text in the output, and in richer forms as artifacts."""

import builtins
import io
import sys
from collections.abc import Callable, Mapping

from .notebook_rules import report_failed_form

Sender = Callable[[str, bytes], None]

# Hands an artifact to the host.
send: Sender | None = None
# The value that was last shown as a cell's result.
result: object = None

_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}


def display(*objects: object, raw: bool = False, **options: object) -> object:
    """Show each object. With raw, each is a dictionary from media type to data.

    With a `display_id`, it returns a handle whose `update` shows another object. Other options are ignored.
    """
    for item in objects:
        if raw and isinstance(item, Mapping):
            _publish(item)
        elif not _shows_itself(item):
            _publish(_forms_of(item))
    return DisplayHandle(options["display_id"]) if options.get("display_id") else None


class DisplayHandle:
    """Output cannot be taken back, so an update is shown after what it would replace."""

    def __init__(self, display_id: object = None) -> None:
        self.display_id = display_id

    def display(self, item: object, *, raw: bool = False, **options: object) -> None:
        display(item, raw=raw)

    update = display


def show_result(value: object) -> None:
    """Show the value of a cell's last expression."""
    global result
    result = value
    if value is not None:
        vars(builtins)["_"] = value
        display(value)


def picture_of(figure: object) -> object:
    """A figure of matplotlib's as a PNG, cropped as Jupyter crops it."""
    picture = io.BytesIO()
    _ask(figure, "savefig", fname=picture, format="png", bbox_inches="tight")
    return picture.getvalue() or None


def _publish(forms: Mapping[str, object]) -> None:
    if (text := forms.get("text/plain")) is not None:
        print(text)
    for media_type in _METHODS:
        if send and (data := forms.get(media_type)) is not None:
            try:
                send(media_type, _encode(media_type, data))
            except (TypeError, ValueError) as error:
                report_failed_form(error)


def _shows_itself(item: object) -> bool:
    return _ask(item, "_ipython_display_", otherwise=False) is not False


def _forms_of(item: object) -> dict[str, object]:
    bundle = _ask(item, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, Mapping) else {}
    if isinstance(item, getattr(sys.modules.get("matplotlib.figure"), "Figure", ())):
        forms.setdefault("image/png", picture_of(item))
    for media_type, method in _METHODS.items():
        if media_type not in forms:
            forms[media_type] = _ask(item, method)
    if "text/plain" not in forms:
        forms["text/plain"] = repr(item)
    return forms


def _ask(item: object, method: str, otherwise: object = None, **arguments: object) -> object:
    # Looked for in the type, so that neither a class itself nor a mock seems to have it.
    if not callable(getattr(type(item), method, None)):
        return otherwise
    try:
        answer = getattr(item, method)(**arguments)
    except NotImplementedError:
        return otherwise
    except Exception as error:
        report_failed_form(error)
        return otherwise
    # A pair is the data and its metadata.
    return answer[0] if isinstance(answer, tuple) and len(answer) == 2 else answer


def _encode(media_type: str, data: object) -> bytes:
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if media_type == "application/json":
        import json

        return json.dumps(data).encode()
    if media_type in ("image/png", "image/jpeg"):
        import binascii

        return binascii.a2b_base64(str(data))
    return str(data).encode(errors="replace")
