"""One page about a model on some data: its scores, its plots, and what looks wrong."""

from hornbeam.reporting.page import report

__all__ = ["report"]
