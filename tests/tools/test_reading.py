import io
import os
import re
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mel_jupyter.engine.tool import ToolError
from mel_jupyter.tools import reading

TEXT = "name,town\nJosé Muñoz,São Paulo\nAnna Größe,Köln\n"


@pytest.fixture(params=["whole", "streamed"])
def either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(reading, "WHOLE_FILE_BYTES", 0)
        monkeypatch.setattr(reading, "_CHUNK", 37)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(bench, work, either_way, encoding, end):
    (work / "a.csv").write_bytes(TEXT.replace("\n", end).encode(encoding))
    assert bench("read_file", path="a.csv").output == TEXT


def test_an_encoding_that_shows_only_far_down_is_found(bench, work, either_way):
    (work / "a.txt").write_bytes(b"plain line\n" * 10_000 + TEXT.encode("cp1252"))
    assert bench("read_file", path="a.txt", offset=10_001).output == TEXT


@given(st.lists(st.tuples(st.text("ab é€😀", max_size=6), st.integers(0, 90)), min_size=1, max_size=5), st.booleans())
def test_following_the_notes_reads_every_character_once(bench, work, either_way, lines, ended):
    content = "\n".join(piece * count for piece, count in lines) + "\n" * ended
    (work / "a.txt").write_text(content, "utf-8")
    bench.room, pages, place = 600, [], {}
    while not pages or place:
        outcome = bench("read_file", path="a.txt", **place)
        assert len(outcome.text.encode()) <= bench.room
        pages.append(outcome.output)
        place = {name: int(value) for name, value in re.findall(r"(offset|column)=(\d+)", outcome.note)}
    assert "".join(pages) == content


def test_offset_and_limit_count_lines_from_one(bench, work):
    (work / "a.txt").write_text("a\nb\nc\nd")
    outcome = bench("read_file", path="a.txt", offset=2, limit=2)
    assert outcome.text == "b\nc\n\nLines 2-3 of 4 (7 B). Go on with offset=4."


@pytest.mark.parametrize("content", ["a\nb\n", "a\nb"])
@pytest.mark.parametrize("offset", [3, 99])
def test_reading_past_the_end_says_how_long_the_file_is(bench, work, either_way, content, offset):
    (work / "a.txt").write_text(content)
    with pytest.raises(ToolError, match="only 2 lines"):
        bench("read_file", path="a.txt", offset=offset)


def test_a_large_table_gives_its_first_rows_and_its_size(bench, work):
    (work / "a.csv").write_text("id,n\n" + "1234,5678\n" * 50_000)
    outcome = bench("read_file", path="a.csv")
    assert outcome.output == "id,n\n" + "1234,5678\n" * 19
    assert "of 50,001 (500 KB)" in outcome.note
    assert "run_python" in outcome.note


def test_only_the_start_of_a_huge_file_is_read(bench, work):
    (work / "a.log").write_text("123456789\n" * 300_000)
    os.truncate(work / "a.log", 10**12)
    assert "of about 100,000,000,000" in bench("read_file", path="a.log").note


def test_an_image_is_scaled_for_the_model(bench, work):
    Image.new("RGB", (4000, 1000), "red").save(work / "a.bmp")
    outcome = bench("read_file", path="a.bmp")
    shown = Image.open(io.BytesIO(bench.blobs.get(outcome.images[0].blob)))
    assert (outcome.output, shown.format, shown.size) == ("a.bmp: BMP image, 4000 × 1000.", "PNG", (2000, 500))


def test_a_sixteen_bit_scan_keeps_its_contrast(bench, work):
    scan = Image.new("I;16", (2, 1), 1000)
    scan.putpixel((1, 0), 3000)
    scan.save(work / "a.tif")
    shown = Image.open(io.BytesIO(bench.blobs.get(bench("read_file", path="a.tif").images[0].blob)))
    assert shown.convert("L").getextrema() == (0, 255)


def test_other_binary_files_are_described(bench, work):
    with zipfile.ZipFile(work / "a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "<a/>")
    (work / "a.parquet").write_bytes(b"PAR1" + bytes(range(256)))
    (work / "torn.png").write_bytes(b"\x89PNG\r\n\x1a\n\0\0")
    assert "xl/workbook.xml (4 B)" in bench("read_file", path="a.xlsx").output
    assert "a Parquet file of 260 B" in bench("read_file", path="a.parquet").output
    assert "a binary file" in bench("read_file", path="torn.png").output


@pytest.mark.parametrize(("path", "message"), [("trip.csv", "has trips.csv"), (".", "list_dir"), ("pipe", "regular")])
def test_what_cannot_be_read_says_why(bench, work, path, message):
    (work / "trips.csv").touch()
    os.mkfifo(work / "pipe")
    with pytest.raises(ToolError, match=message) as raised:
        bench("read_file", path=path)
    assert str(work) not in str(raised.value)


def test_a_listing_leaves_out_what_differs_between_runs(bench, work):
    for folder in ("data", ".mel", ".ipynb_checkpoints", "__pycache__"):
        (work / folder).mkdir()
    (work / "a.csv").write_text("x" * 1500)
    (work / "b.ipynb").write_text("{}")
    (work / os.fsdecode(b"caf\xe9")).symlink_to("nowhere")
    assert bench("list_dir").output == "data/\na.csv (1.5 KB)\nb.ipynb\ncaf\ufffd"


def test_a_long_listing_fits_and_counts_the_rest(bench, work):
    for number in range(200):
        (work / f"{number:03}").touch()
    bench.room = 750
    outcome = bench("list_dir")
    assert len(outcome.output.splitlines()) == 50
    assert "And 150 more" in outcome.note
