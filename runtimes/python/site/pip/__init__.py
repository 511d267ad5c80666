"""pip outside a virtual environment. It answers at once for what is here, and leaves local files to the real pip."""
