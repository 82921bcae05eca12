"""What each feature costs, beside the peers. docs/performance.md has the method and the figures."""
