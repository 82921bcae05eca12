"""The one renderer: state in, HTML or text out."""
