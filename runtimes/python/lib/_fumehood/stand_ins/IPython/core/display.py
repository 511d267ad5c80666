"""Wraps text, bytes or a file as an object with a `_repr_*_` method."""

import binascii
import html
import json
import os
from collections.abc import Callable
from pathlib import Path

from _fumehood.display import DisplayHandle, display

__all__ = [
    "HTML", "JSON", "SVG", "Audio", "Code", "DisplayHandle", "DisplayObject", "FileLink", "IFrame", "Image",
    "Javascript", "Latex", "Markdown", "Math", "Pretty", "Video", "clear_output", "display", "display_html",
    "display_jpeg", "display_json", "display_latex", "display_markdown", "display_png", "display_pretty", "display_svg",
    "publish_display_data", "update_display",
]  # fmt: skip

type _Path = str | os.PathLike[str]


class DisplayObject:
    """A first argument that is an address or names a file is taken as one. An address is never fetched."""

    _is_binary = False

    def __init__(self, data: object = None, url: str | None = None, filename: _Path | None = None, **_: object) -> None:
        if isinstance(data, str) and data.startswith(("http://", "https://")) and url is None:
            data, url = None, data
        elif isinstance(data, os.PathLike) or (isinstance(data, str) and os.path.isfile(data)):
            data, filename = None, data
        if filename is not None:
            data = Path(filename).read_bytes() if self._is_binary else Path(filename).read_text(encoding="utf-8")
        self.data, self.url, self.filename = data, url, filename

    def __repr__(self) -> str:
        return f"<{type(self).__module__}.{type(self).__name__} object>"


class HTML(DisplayObject):
    def _repr_html_(self) -> object:
        return self.data


class Markdown(DisplayObject):
    def _repr_markdown_(self) -> object:
        return self.data


class Latex(DisplayObject):
    def _repr_latex_(self) -> object:
        return self.data


class Math(DisplayObject):
    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {str(self.data).strip('$')}$"


class SVG(DisplayObject):
    def _repr_svg_(self) -> object:
        return self.data


class JSON(DisplayObject):
    def _repr_json_(self) -> object:
        return json.loads(self.data) if isinstance(self.data, str) else self.data


class Pretty(DisplayObject):
    def __repr__(self) -> str:
        return str(self.data)


class Code(Pretty):
    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self.data))}</pre>"


class Image(DisplayObject):
    """A PNG or JPEG image, given as bytes, as a file or in base64."""

    _is_binary = True

    def __init__(self, data: object = None, url: str | None = None, filename: _Path | None = None, **_: object) -> None:
        if data is None and url is None and filename is None:
            raise ValueError("An Image needs data, a url or a filename.")
        super().__init__(data, url, filename)
        if isinstance(self.data, str):
            try:
                self.data = binascii.a2b_base64("".join(self.data.split()), strict_mode=True)
            except ValueError:
                raise FileNotFoundError(f"No such file or directory: {self.data!r}") from None

    def _if_it_starts_with(self, signature: bytes) -> bytes | None:
        data = bytes(self.data) if isinstance(self.data, bytes | bytearray | memoryview) else b""
        return data if data.startswith(signature) else None

    def _repr_png_(self) -> bytes | None:
        return self._if_it_starts_with(b"\x89PNG")

    def _repr_jpeg_(self) -> bytes | None:
        return self._if_it_starts_with(b"\xff\xd8")

    def _repr_html_(self) -> str | None:
        return f'<img src="{html.escape(self.url)}"/>' if self.url else None


class Javascript(DisplayObject):
    """Shown only by its name, as are sound and video: no artifact has their types."""


class Audio(DisplayObject):
    _is_binary = True


class Video(DisplayObject):
    _is_binary = True


class IFrame(HTML):
    def __init__(self, src: str, width: object, height: object, **_: object) -> None:
        source, wide, high = (html.escape(str(part)) for part in (src, width, height))
        super().__init__(f'<iframe src="{source}" width="{wide}" height="{high}"></iframe>')


class FileLink:
    def __init__(self, path: _Path, **_: object) -> None:
        self.path = os.fspath(path)

    def __repr__(self) -> str:
        return os.path.abspath(self.path)

    def _repr_html_(self) -> str:
        return f'<a href="{html.escape(self.path)}">{html.escape(self.path)}</a>'


def clear_output(wait: bool = False) -> None:
    """Output that has been written stays."""


def update_display(item: object, *, display_id: object, raw: bool = False, **_: object) -> None:
    display(item, raw=raw)


def publish_display_data(data: dict[str, object], *_: object, **__: object) -> None:
    display(data, raw=True)


def _displayer_of(media_type: str) -> Callable[..., None]:
    def display_one_type(*objects: object, raw: bool = False, **_: object) -> None:
        display(*({media_type: item} if raw else item for item in objects), raw=raw)

    return display_one_type


display_pretty = _displayer_of("text/plain")
display_html = _displayer_of("text/html")
display_markdown = _displayer_of("text/markdown")
display_latex = _displayer_of("text/latex")
display_json = _displayer_of("application/json")
display_svg = _displayer_of("image/svg+xml")
display_png = _displayer_of("image/png")
display_jpeg = _displayer_of("image/jpeg")
