"""Where replies come from: hosted providers, the embedded model and recordings."""
