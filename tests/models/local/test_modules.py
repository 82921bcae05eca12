import importlib
import sys

import pytest

from mel_jupyter.models.local.modules import with_imports

CALC = "SCALE = 2\n\n\ndef double(n):\n    return n * SCALE\n"


@pytest.mark.parametrize(
    ("code", "known", "added"),
    [
        ("print(double(SCALE))", (), "from calc import SCALE, double\n"),
        ("print(double(SCALE))", ("SCALE",), "from calc import double\n"),
        ("from calc import double\ndouble(1)", (), ""),
        ("double = 3\nprint(double)", (), ""),
        ("%time double(1)", (), ""),
    ],
)
def test_a_name_from_a_file_gets_its_import(code, known, added):
    assert with_imports(code, {"calc.py": CALC, "notes.txt": "print = 1"}, (), known) == added + code


@pytest.mark.parametrize("code", ["seen = double(5)", "import calc\nseen = calc.double(5)"])
def test_code_that_follows_an_edit_runs_the_new_version_of_a_loaded_module(work, monkeypatch, code):
    monkeypatch.syspath_prepend(work)
    monkeypatch.chdir(work)
    (work / "calc.py").write_text(CALC)
    main = vars(sys.modules["__main__"])
    monkeypatch.setitem(main, "double", importlib.import_module("calc").double)
    (work / "calc.py").write_text(edited := CALC.replace("n * SCALE", "n * SCALE + 1"))
    namespace = dict(main)
    try:
        exec(with_imports(code, {"calc.py": edited}, {"calc.py"}, {"double"}), namespace)
    finally:
        del sys.modules["calc"]
    assert namespace["seen"] == 11
