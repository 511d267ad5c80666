"""Stands in for pip where nothing can be installed: it reports what the operator has provided."""
