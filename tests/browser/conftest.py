import pytest

from tests.support.lab import Lab, chromium


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab")) as started:
        yield started


# Not for the session: while Playwright is open, its event loop keeps `asyncio.run` from working in other tests.
@pytest.fixture(scope="module")
def browser():
    with chromium() as context:
        yield context


@pytest.fixture(scope="module")
def tab(lab, browser):
    return lab.new_tab(browser)


@pytest.fixture
def open_notebook(lab, browser, tab, server, home):
    """Opens a notebook that loads the extension and then has these cells. Its model is the scripted server."""
    opened, errors = [], []

    def note(error):
        errors.append(error.stack or "")

    def open_one(*cells, files=None, page=tab, **options):
        env = {**server.env(), "MEL_HOME": str(home)}
        path = lab.write_notebook(["%load_ext mel_jupyter", *cells], env, **options)
        for name, text in (files or {}).items():
            (path.parent / name).write_text(text, "utf-8")
        opened.append(lab.open(page, path))
        return opened[-1]

    tab.on("pageerror", note)
    yield open_one
    tab.remove_listener("pageerror", note)
    for notebook in opened:
        notebook.close() if notebook.page is tab else notebook.page.close()
    lab.end_kernels(browser)
    # A widget's module is loaded from a blob, so these are the card's own errors.
    assert not [error for error in errors if "blob:" in error]
