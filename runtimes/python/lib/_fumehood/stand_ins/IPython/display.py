"""Objects that display as HTML, images and the like, and the functions that show them."""

from .core.display import *  # noqa: F403
