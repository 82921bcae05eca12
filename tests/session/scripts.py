"""Short ways to write the scripted replies that many tests need."""

from tests.support.server import call


def plan(*statuses):
    return call("update_tasks", tasks=[{"title": f"T{n}", "status": status} for n, status in enumerate(statuses, 1)])


def python(code):
    return call("run_python", code=code)


def command(text):
    return call("run_command", command=text)


def stored(work):
    """All that is kept in the workspace's store, as one text."""
    return "".join(path.read_text(errors="replace") for path in (work / ".mel").rglob("*") if path.is_file())
