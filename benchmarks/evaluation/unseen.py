"""The held-out jobs, written by a model that had not seen how the agent works. Do not read them while tuning."""

import tomllib
from pathlib import Path

import pandas as pd

from benchmarks.evaluation import unseen_data as data
from benchmarks.evaluation.job import close, module, one, swap
from benchmarks.evaluation.unseen_data import FLATS, PARCELS, POOL, SEEDLINGS, SONGS, TICKETS


def bars(axes) -> list[float]:
    """The lengths of the bars, upright or lying, from the shortest."""
    return sorted(value for group in axes.containers for value in getattr(group, "datavalues", ()))


def dots(axes) -> list[list[float]]:
    """The points of a scatter plot, whether `scatter` drew them or `plot` with no line."""
    if axes.collections:
        return sorted(xy for group in axes.collections for xy in group.get_offsets().tolist())
    return sorted(xy for line in axes.lines if line.get_linestyle() == "None" for xy in line.get_xydata().tolist())


def lines(axes) -> list[list[list[float]]]:
    return [line.get_xydata().tolist() for line in axes.lines if line.get_linestyle() != "None"]


def weekly(*values: float) -> list[list[float]]:
    return [[week, value] for week, value in enumerate(values, 1)]


def by(frame: pd.DataFrame, key: str, column: str) -> list:
    """A column in the order of another, so that the order of the rows does not count."""
    return list(frame.reset_index().sort_values(key)[column])


# The table below reads best as it is laid out.
# fmt: off
QUESTIONS = [
    one("child-visits", POOL, "how many children came to the pool across all the weeks? the dataframe is called pool",
        "answer = pool.children.sum()", lambda a: a.says(1066)),
    one("cheapest-district", FLATS, "Looking at flats, name the district where the average rent is lowest.",
        "answer = flats.groupby('district').rent.mean().idxmin()", lambda a: a.names("Mill", "Harbour", "Abbey")),
    one("closed-wait", TICKETS, "For the closed ones only, what's the average wait in minutes in the tickets table?",
        "answer = tickets[tickets.state == 'closed'].wait_min.mean()", lambda a: a.says(59.5)),
    one("grocery-spend", {"expenses.csv": data.EXPENSES_CSV},
        "I track my spending in expenses.csv. How much went on groceries?",
        "import pandas as pd; spent = pd.read_csv('expenses.csv')\n"
        "answer = spent[spent.category == 'groceries'].amount.sum()", lambda a: a.says(131.6)),
]

COLUMNS = [
    one("rent-per-sqm", FLATS, "Can you work out the rent per square metre and put it in flats as per_sqm?",
        "flats['per_sqm'] = flats.rent / flats.sqm",
        lambda a: close(a["flats"].per_sqm, [25.5, 12.5, 15.5, 22, 20, 14.25, 21.25, 17.25, 22.5])),
    one("insured-flag", PARCELS, "parcels.insured holds yes/no strings. Change that column to real True/False values.",
        "parcels['insured'] = parcels.insured == 'yes'",
        lambda a: [str(flag) for flag in a["parcels"].insured] == [str(row in (0, 3, 5)) for row in range(7)]),
    one("depot-code", PARCELS,
        "The letters before the dash in each tracking number are the depot. Pull them out into a depot column in "
        "parcels.",
        "parcels['depot'] = parcels.tracking.str.split('-').str[0]",
        lambda a: " ".join(a["parcels"].depot) == "LX PT LX RO PT RO LX"),
]

PLOTS = [
    one("adult-line", POOL, "Line chart of adults by week from pool please, and label the y axis Swimmers.",
        "pool.plot('week', 'adults', ylabel='Swimmers')",
        lambda a: a.drew(lambda ax: weekly(212, 198, 240, 265, 231, 288, 305, 274) in lines(ax)
                         and ax.get_ylabel().lower() == "swimmers")),
    one("channel-bars", TICKETS, "I'd like to see how many rows of tickets came through each channel, as a bar plot.",
        "tickets.channel.value_counts().plot.bar()", lambda a: a.drew(lambda ax: bars(ax) == [3, 3, 4])),
]

FILES = [
    one("pass-mark", {"grading.py": data.GRADING_PY},
        "A student who scores exactly the pass mark should pass, but has_passed in grading.py fails them. Sort that "
        "out please.",
        swap("grading.py", "score > ", "score >= "),
        lambda a: module("grading.py")["PASS_MARK"] == 55
        and [module("grading.py")["pass_count"]([score]) for score in (54, 54.5, 55, 56)] == [0, 0, 1, 1]),
    one("missing-return", {"slugs.py": data.SLUGS_PY},
        "I keep getting None back from slugify instead of the slug. It's in slugs.py, can you fix it there?",
        swap("slugs.py", "slug = ", "return "),
        lambda a: module("slugs.py")["slugify"]("Our Field Trip") == "our-field-trip"
        and module("slugs.py")["words"]("A b") == ["a", "b"]),
    one("batch-size", {"train.toml": data.TRAIN_TOML}, "bump the batch size to 64 in train.toml",
        swap("train.toml", "batch_size = 16", "batch_size = 64"),
        lambda a: tomllib.loads(Path("train.toml").read_text())
        == {"training": {"epochs": 16, "batch_size": 64, "shuffle": True}, "output": {"folder": "runs"}}),
]

THREE_STEPS = [
    one("growth-report", SEEDLINGS,
        "seedlings needs a growth column (end_cm minus start_cm). Once that's there, keep the pots that grew more than "
        "8 cm in a DataFrame called thriving, and let me know their average growth.",
        "seedlings['growth'] = seedlings.end_cm - seedlings.start_cm; thriving = seedlings[seedlings.growth > 8]\n"
        "answer = thriving.growth.mean()",
        lambda a: close(by(a["seedlings"], "pot", "growth"), [7.5, 12.5, 4, 9, 11.5, 3, 14, 6.5]),
        lambda a: by(a["thriving"], "pot", "pot") == ["B", "D", "E", "G"], lambda a: a.says(11.75)),
    one("parcel-report", PARCELS,
        "Three things for parcels: add a numeric column kg based on the mass text, sort parcels itself by kg with the "
        "lightest first, and tell me what the insured parcels weigh altogether.",
        "parcels['kg'] = parcels.mass.str[:-3].astype(float); parcels = parcels.sort_values('kg')\n"
        "answer = parcels[parcels.insured == 'yes'].kg.sum()",
        lambda a: close(by(a["parcels"], "tracking", "kg"), [2.5, 0.8, 1.3, 12, 3, 15.6, 7.4]),
        lambda a: " ".join(a["parcels"].tracking) == "LX-317 LX-733 LX-204 PT-960 RO-552 PT-881 RO-148",
        lambda a: a.says(25.5)),

    one("podium", {"race.csv": data.RACE_CSV},
        "- open race.csv as a dataframe named race\n- put the rows of the three fastest runners (lowest finish_s) in "
        "a dataframe named podium\n- save podium to podium.csv",
        "import pandas as pd; race = pd.read_csv('race.csv'); podium = race.nsmallest(3, 'finish_s')\n"
        "podium.to_csv('podium.csv')",
        lambda a: by(a["race"], "runner", "finish_s") == [1412, 1288, 1530, 1247, 1365, 1301],
        lambda a: by(a["podium"], "runner", "runner") == ["Piet", "Rosa", "Tove"],
        lambda a: by(pd.read_csv("podium.csv"), "runner", "finish_s") == [1288, 1247, 1301]),
    one("tidy-songs", SONGS,
        "Some tracks in songs have no streams figure, so delete those rows from songs. Also add each track's length in "
        "minutes, as a decimal, in a column mins. When you're done, write the table out to songs_clean.csv.",
        "songs = songs.dropna().assign(mins=lambda kept: kept.seconds / 60); songs.to_csv('songs_clean.csv')",
        lambda a: by(a["songs"], "track", "streams") == [5400, 12800, 3100, 9650, 7250, 1900],
        lambda a: close(a["songs"].mins, a["songs"].seconds / 60) and len(a["songs"]) >= 6,
        lambda a: close(by(pd.read_csv("songs_clean.csv"), "track", "mins"), [3.5, 3.1, 5.2, 2.9, 3.3, 4.5])),

    one("roomy-plot", FLATS,
        "I only care about flats with at least two bedrooms, so filter flats into a new frame roomy. Scatter those "
        "with sqm along the bottom and rent up the side. What's the median rent among them?",
        "roomy = flats[flats.bedrooms >= 2]; roomy.plot.scatter('sqm', 'rent'); answer = roomy.rent.median()",
        lambda a: sorted(a["roomy"].rent) == [800, 1035, 1125, 1140, 1210, 1395],
        lambda a: a.drew(
            lambda ax: dots(ax) == [[50, 1125], [55, 1210], [60, 1035], [64, 800], [80, 1140], [90, 1395]]),
        lambda a: a.says(1132.5)),

    one("postage", {"shipping.py": data.POSTAGE_PY},
        "postage(kg) in shipping.py ignores the weight; it should charge BASE_FEE plus PER_KG for every kilo. Correct "
        "that, add a function express(kg) to the same file that costs double the postage, and tell me the express "
        "price for 6 kg.",
        swap("shipping.py", "+ PER_KG", "+ PER_KG * kg\n\n\ndef express(kg):\n    return 2 * postage(kg)")
        + "answer = 22.8",
        lambda a: close(map(module("shipping.py")["postage"], (2, 10)), [5.8, 17]),
        lambda a: close(map(module("shipping.py")["express"], (2, 10)),
                        [2 * module("shipping.py")["postage"](kg) for kg in (2, 10)]),
        lambda a: a.says(22.8)),
]
# fmt: on

UNSEEN = [*QUESTIONS, *COLUMNS, *PLOTS, *FILES, *THREE_STEPS]
