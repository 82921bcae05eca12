"""Takes run.png: a real run in JupyterLab, with scripted replies. Run: python -m docs.images.make_run"""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.lab import Lab, chromium

LESSON = """
[[reply]]
thinking = "The mean fails, so the column is probably text. The data and its loader will show why."
read_file = [{ path = "trips.csv" }, { path = "load.py" }]

[[reply]]
text = "The `fare` column is text because of the currency signs."
tasks = ["[x] Find why fares are text", "[>] Parse fares in load.py", "[ ] Plot fare against distance"]
edit_file.path = "load.py"
edit_file.old = "return trips"
edit_file.new = 'return trips.assign(fare=trips.fare.str.lstrip("$").astype(float))'
"""
FILES = {
    "fares.toml": LESSON,
    "trips.csv": "km,fare\n1.2,$8.00\n2.9,$11.50\n6.4,$17.25\n",
    "load.py": 'import pandas as pd\n\n\ndef load():\n    trips = pd.read_csv("trips.csv")\n    return trips\n',
}
CELLS = ["%load_ext mel_jupyter", "%%agent\nAveraging the fares fails. Fix it, then plot fare against distance.", ""]


def main() -> None:
    picture = Path(__file__).with_name("run.png")
    screen = {"viewport": {"width": 960, "height": 900}, "device_scale_factor": 1.5, "reduced_motion": "reduce"}
    with tempfile.TemporaryDirectory() as folder, Lab(Path(folder)) as lab, chromium(**screen) as browser:
        path = lab.write_notebook(CELLS, {"MEL_MODEL": "replay:fares.toml", "MEL_HOME": f"{folder}/home"})
        for name, text in FILES.items():
            (path.parent / name).write_text(text)
        book = lab.open(lab.new_tab(browser), path).run_all()
        expect(book.button("Approve")).to_be_visible()
        expect(book.card).to_contain_text("Scripted replies")
        book.cell(1).screenshot(path=picture, style=".jp-cell-toolbar { display: none }")


if __name__ == "__main__":
    main()
