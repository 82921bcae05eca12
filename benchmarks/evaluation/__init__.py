"""Notebook jobs with checkable results, and three agents to try them on. See docs/local-model.md."""
