"""Live data through `%agent` in a real kernel, with scripted replies."""

import json

from tests.support.server import call, reply


def test_case_20_a_traceback_and_the_schema_reach_the_model_with_no_values(notebook, server):
    kernel = notebook(MEL_SHARE="schema")
    kernel.run("import pandas as pd; df = pd.DataFrame({'name': ['Amara'] * 500_000})")
    kernel.run("df['grade']")
    server.script("There is no such column.")
    assert not kernel.run("%agent why?").error
    sent = json.dumps(server.requests[0].body)
    assert "500,000 rows" in sent and "KeyError: 'grade'" in sent and "Amara" not in sent
    assert len(sent) < 8000


def test_case_21_undo_restores_the_rows_and_names_the_generator(notebook, server):
    kernel = notebook()
    kernel.run("import pandas as pd; df = alias = pd.DataFrame({'a': [1, None]}); numbers = (n for n in range(9))")
    server.script(reply(call("run_python", code="df.dropna(inplace=True); tmp = next(numbers)")), "Done.")
    assert "2 → 1 rows" in kernel.run("%agent --auto tidy").html
    undone = kernel.run("%mel undo")
    assert "generator" in undone.stdout + undone.text
    assert kernel.value("(len(df), alias is df, 'tmp' in dir())") == (2, True, False)
    kernel.run("%mel redo")
    assert kernel.value("(len(alias), tmp)") == (1, 0)
