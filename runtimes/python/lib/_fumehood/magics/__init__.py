"""IPython's `!commands` and everyday `%magics`, for a notebook that runs on plain CPython.

`syntax` rewrites them as calls of the object in `shell`, which looks them up in `registry`. The other modules define
them. Nothing here is imported until a cell needs it.
"""
