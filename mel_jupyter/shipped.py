from pathlib import Path


def shipped(folder: str) -> Path:
    """Find `js` or `notebooks`, which sit inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder
