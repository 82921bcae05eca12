"""A package, so that it wins over the `tests` that IPython 7 puts on the path."""
