"""An agent inside a Jupyter kernel."""
