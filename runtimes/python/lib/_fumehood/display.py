"""Shows objects as a notebook does: as text in the output, and in richer forms as artifacts."""

from collections.abc import Callable, Mapping

Sender = Callable[[str, bytes], None]

# Hands an artifact to the host.
send: Sender | None = None

_METHODS = {
    "image/png": "_repr_png_",
    "image/jpeg": "_repr_jpeg_",
    "image/svg+xml": "_repr_svg_",
    "text/html": "_repr_html_",
    "text/markdown": "_repr_markdown_",
    "text/latex": "_repr_latex_",
    "application/json": "_repr_json_",
}


def display(*objects: object, raw: bool = False, **options: object) -> None:
    """Show each object. With raw, each is a dictionary from media type to data. Other options are ignored."""
    for item in objects:
        forms = dict(item) if raw and isinstance(item, Mapping) else _forms_of(item)
        if "text/plain" in forms:
            print(forms["text/plain"])
        for media_type in _METHODS:
            if send and (data := forms.get(media_type)) is not None:
                send(media_type, _encode(media_type, data))


def _forms_of(item: object) -> dict[str, object]:
    bundle = _ask(item, "_repr_mimebundle_", include=None, exclude=None)
    forms = dict(bundle) if isinstance(bundle, Mapping) else {}
    for media_type, method in _METHODS.items():
        if media_type not in forms:
            forms[media_type] = _ask(item, method)
    if "text/plain" not in forms:
        forms["text/plain"] = repr(item)
    return forms


def _ask(item: object, method: str, **arguments: object) -> object:
    # Looked for in the type, so that neither a class itself nor a mock seems to have it.
    if not callable(getattr(type(item), method, None)):
        return None
    try:
        answer = getattr(item, method)(**arguments)
    except NotImplementedError:
        return None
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
