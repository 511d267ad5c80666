"""Measures fumehood beside containers, other sandboxes and native programs."""
