"""What is objected to in a draft, before it runs. The completions are scripted."""

import json

import pytest

from mel_jupyter.models.local import cues
from tests.models.local.scripted import Job, python

MADE_UP = "import pandas as pd\nrows = {{'fare': [1, 2, {}]}}\ndf = pd.DataFrame(rows)\ndf.plot()"
TAX = "RATE = 0.2\n\n\ndef tax(net):\n    return net * RATE\n"


def diff(*lines):
    return "\n".join(["```diff tax.py", *lines, "```"])


def proposed(job):
    (call,) = job.reply().calls
    assert not job.script
    return json.loads(call.arguments)


def after_reading(work, text, request, *drafts):
    (work / "tax.py").write_text(text)
    job = Job(request, "do", *drafts)
    job.answer(job.reply(), text)
    return job


@pytest.mark.parametrize(
    ("kind", "request_", "draft", "cue"),
    [
        ("do", "Plot df", MADE_UP.format(3), "`df` already exists"),
        ("do", "Plot df titled Fares", "df.plot(title='Trips')", "exactly `Fares`"),
        ("do", "Plot df as 'My fares'", "df.plot()", "exactly `My fares`"),
        ("do", "Add net_fare to df", "df['net'] = df.fare", "exactly `net_fare`"),
        ("do", "Make fare a number", "df['fare'] = pd.to_numeric(df.fare, errors='coerce')", cues.NO_COERCING),
        ("do", "Fill the gaps in df", "df['fare'].fillna(0, inplace=True)", "`df['fare'] = ...`"),
        ("do", "Keep a Series of fares", "m = df.groupby('day').fare.sum().reset_index()", cues.KEEP_A_SERIES),
        ("do", "Round the fare per km", "df['r'] = df.fare / (df.km * 2).round(1)", cues.ROUND_LAST),
        ("do", "Sort df by fare", "ranked = df.sort_values('fare')", "`df = ...`"),
        ("do", "Plot df with a label on the y axis", "df.plot(label='fare')", "`ylabel`"),
        ("do", "Draw horizontal bars of df", "df.plot(kind='bar')", "`barh`"),
        ("tell", "What is the fare of the best day?", "print(df.fare.idxmax())", cues.WITH_ITS_VALUE),
        ("tell", "What is the top fare?", "print('It is 12')", cues.WORK_IT_OUT),
        ("tell", "Which fare is the lowest?", "print(df.fare.nlargest(1))", "`min`"),
        ("tell", "What is the total fare by day?", "print(df.groupby('day').fare.max())", "`sum`"),
    ],
)
def test_a_draft_that_strays_from_its_step_is_written_again(kind, request_, draft, cue):
    better = "print(df, 'Fares', 'My fares', 'net_fare', 'ylabel')"
    job = Job(request_, kind, python(draft), python(better))
    assert proposed(job) == {"code": better}
    assert cue in job.asks[2].chat[-1]["content"] and draft not in str(job.asks[2].chat)


@pytest.mark.parametrize(
    ("kind", "request_", "draft"),
    [
        ("do", "Replace df with sample data", MADE_UP.format(3)),
        ("do", "Set the fare of df to 1 2 77", MADE_UP.format(77)),
        ("do", "Tabulate df", "t = pd.DataFrame({'k': ['low', 'top'], 'v': [df.fare.min(), df.fare.max()]})"),
        ("do", "Make fare a number with invalid values as NaN", "df['fare'] = pd.to_numeric(df.fare, errors='coerce')"),
        ("do", "Sort df into ranked", "ranked = df.sort_values('fare')"),
        ("do", "Compute the mean of df", "means = df.mean()"),
        ("do", "Don't plot df's gaps", "df.dropna().plot()"),
        ("tell", "Which day has the top fare?", "print(df.fare.idxmax())"),
        ("tell", "What is the highest total by day?", "print(df.groupby('day')['total'].max())"),
        ("tell", "What is the highest mean?", "print(by_day.max())"),
        ("tell", "How many have a fare of at least 5?", "print((df.fare.max() >= 5))"),
    ],
)
def test_a_draft_that_fits_its_step_runs_at_once(kind, request_, draft):
    assert proposed(Job(request_, kind, python(draft))) == {"code": draft}


def test_a_doubt_that_the_model_does_not_share_lets_its_first_draft_run():
    job = Job("Put the names of df in snake_case", "do", python("df = lower(df)"), python("df = tidy(df)"))
    assert proposed(job) == {"code": "df = lower(df)"}


def test_the_users_reason_for_a_denial_outweighs_the_wording_of_the_step():
    job = Job("What is the mean fare?", "tell", python("print(df.mean())"), python("print(df.median())"), "It is 4.")
    assert job.run(("denied", "The user denied this. Their reason: take the middle value"), "4") == "It is 4."


def test_made_up_data_never_takes_the_place_of_the_users():
    job = Job("Plot df", "do", *(python(MADE_UP.format(n)) for n in range(3)))
    assert "data of my own in place of `df`" in job.run()


def test_a_function_of_a_file_is_fixed_in_that_file(work):
    fix = diff("-    return net * RATE", "+    return net * RATE * 2")
    job = after_reading(work, TAX, "Double tax in tax.py", python("def f(net):\n    return net"), fix)
    assert proposed(job)["path"] == "tax.py"
    assert "python" not in job.asks[2].grammar


def test_a_function_for_a_new_file_is_written_to_it(work):
    job = Job(
        "Put half(n) in a new calc.py",
        "do",
        python("write calc.py\ndef half(n): ..."),
        "```write calc.py\nhalf = 1\n```",
    )
    assert proposed(job)["path"] == "calc.py"
    assert "python" not in job.asks[2].grammar


def test_a_series_is_saved_with_its_labels():
    drafts = map(python, ("m = df.mean()", "m.to_csv('m.csv', index=False)", "m.to_csv('m.csv')"))
    job = Job("Average df, then save m.csv", "do: Average df\ndo: save m.csv", *drafts, "Saved.")
    job.run("[made m: Series, 1, float64]", "(no output)")
    assert job.asks[3].chat[-1]["content"].endswith(cues.KEEP_THE_INDEX)


def test_a_header_is_not_read_as_a_row(work):
    (work / "a.csv").touch()
    job = Job("Load a.csv", "do", python("a = pd.read_csv('a.csv', names=['x', 'y'])"), python("a = load()"))
    job.answer(job.reply(), "x,y\n1,2\n")
    assert proposed(job) == {"code": "a = load()"}


@pytest.mark.parametrize(
    "stray", [("-    return net * RATE", "+    return net * 0.3"), ("-def tax(net):", "+RATE = 0.3", "+def tax(net):")]
)
def test_a_constant_is_changed_where_it_is_set(work, stray):
    drafts = diff(*stray), diff("-RATE = 0.2", "+RATE = 0.3")
    job = after_reading(work, TAX, "Make RATE in tax.py 0.3", *drafts)
    assert proposed(job)["new"] == "RATE = 0.3"
    assert "return" not in job.asks[2].grammar


@pytest.mark.parametrize(
    ("text", "new", "why"),
    [
        (TAX, "RATE = 0.2", "nothing to change"),
        (TAX, "RATE = (0.3", "would have broken"),
        (TAX.replace(":", ""), "RATE = 0.3", "syntax error in line 4"),
    ],
)
def test_an_edit_that_cannot_be_right_never_runs(work, text, new, why):
    job = after_reading(work, text, "Fix the error in tax.py", *[diff("-RATE = 0.2", f"+{new}")] * 3)
    assert why in job.run()
