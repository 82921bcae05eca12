"""The embedded model itself. The first run downloads it."""

import pytest

pytestmark = [pytest.mark.local_model, pytest.mark.timeout(3600)]


def test_the_embedded_model_answers_a_question_about_a_live_dataframe(start_kernel):
    kernel = start_kernel()
    kernel.run("%load_ext mel_jupyter")
    # The values are in no cell, so only running code can give their total.
    kernel.run("import pandas as pd\ntrips = pd.DataFrame({'km': range(60), 'fare': [n * n % 17 for n in range(60)]})")
    cell = kernel.run("%%agent -m local --auto --out run\nWhat is the total fare in trips?", timeout=3400)
    assert not cell.error
    assert kernel.value("run.status") == "completed"
    assert str(kernel.value("int(trips.fare.sum())")) in kernel.value("run.answer")
    assert kernel.value("(run.tasks, run.usage.cost)") == ([], 0)
    assert "SmolLM3-3B" in cell.html or "Qwen3-4B" in cell.html
