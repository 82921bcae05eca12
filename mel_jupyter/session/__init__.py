"""Wires the parts together for one notebook."""
