"""The driver. `start` loads the other modules from their sources, and `serve` is its main loop."""
