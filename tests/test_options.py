import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.errors import MelError
from mel_jupyter.options import Options, run_parser
from mel_jupyter.settings import load_settings


def parse(line):
    parsed, rest = run_parser("%agent").parse_leading(line)
    return Options.from_parsed(parsed), rest


def test_options_lead_and_the_rest_is_verbatim():
    options, rest = parse(r"""--auto -m replay:"my lesson.jsonl" --with=a --with C:\b.csv  what's  --new for?""")
    assert options == Options(model="replay:my lesson.jsonl", auto=True, with_=("a", r"C:\b.csv"))
    assert rest == "what's  --new for?"


def test_a_request_may_begin_with_a_dash():
    assert parse("-5 is wrong")[1] == "-5 is wrong"
    assert parse("--auto -- --force means what?")[1] == "--force means what?"


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("--atuo go", "Did you mean --auto"),
        ("--max-steps many go", "invalid int"),
        ("--max-steps 0 go", "1 or more"),
        ("--budget nan go", "US dollars"),
        ("--out 1x go", "variable name"),
        ("--ask --plan go", "Use one of them"),
        ("-m", "expected one argument"),
    ],
)
def test_a_bad_option_names_the_cure(line, advice):
    with pytest.raises(MelError, match=advice):
        parse(line)


@given(st.text().filter(lambda text: text.strip() and not text.lstrip().startswith("-")))
def test_any_request_survives_its_options(text):
    assert parse(f"--auto --out r {text}") == (Options(auto=True, out="r"), text.lstrip())


@given(st.lists(st.sampled_from([*run_parser("").flags, "--", "-", "=", "'", '"', "3", "x", "--x="])).map(" ".join))
def test_any_line_parses_or_is_refused_clearly(line):
    try:
        assert line.endswith(parse(line)[1])
    except MelError as error:
        assert str(error).endswith((".", "?"))


def test_keywords_are_checked_like_options():
    assert Options.from_keywords({"with": "df", "as_": "critic"}) == Options(with_=("df",), as_="critic")
    with pytest.raises(MelError, match="Did you mean max_steps"):
        Options.from_keywords({"maxsteps": 3})


def test_settings_come_from_overrides_then_environment_then_file_and_never_the_workspace(home, work, monkeypatch):
    (home / "config.toml").write_bytes(b'\xef\xbb\xbfmax_steps = 5\r\nevent_cap = 6\r\nshare = "schema"\r\n')
    (work / ".env").write_text("MEL_BASE_URL=http://127.0.0.1:1\n")
    monkeypatch.setenv("MEL_EVENT_CAP", "7")
    monkeypatch.setenv("MEL_MAX_STEPS", "8")
    settings = load_settings(max_steps=9)
    assert (settings.max_steps, settings.event_cap, settings.share, settings.base_url) == (9, 7, "schema", None)
    with pytest.raises(MelError, match="MEL_SHARE"):
        load_settings(share="all")
    with pytest.raises(MelError, match="Did you mean max_steps"):
        load_settings(max_step=1)
