"""The jobs that the agent is tuned on, in threes of a kind."""

import json
from pathlib import Path

import pandas as pd

from benchmarks.evaluation import data
from benchmarks.evaluation.data import BOOKS, ORDERS, SCORES_CSV, STAFF, STOCK_CSV, TRIPS, WEATHER
from benchmarks.evaluation.job import close, heights, module, one, points, swap

# The table below reads best as it is laid out.
# fmt: off
QUESTIONS = [
    one("mean-salary", STAFF, "What is the average salary in staff?",
        "answer = staff.salary.mean()", lambda a: a.says(56833.33) or a.says(56833)),
    one("total-rain", WEATHER, "How much rain fell in total, according to weather?",
        "answer = weather.rain_mm.sum()", lambda a: a.says(26.2)),
    one("median-pages", BOOKS, "what's the median page count in books",
        "answer = books.pages.median()", lambda a: a.says(256)),

    one("best-region", ORDERS, "Which region in orders sold the most units overall?",
        "answer = orders.groupby('region').units.sum().idxmax()", lambda a: a.names("South", "North", "East", "West")),
    one("oldest-team", STAFF, "In staff, which team is the oldest on average?",
        "answer = staff.groupby('team').age.mean().idxmax()", lambda a: a.names("lab", "ops", "sales")),
    one("best-genre", BOOKS, "Which genre has the highest mean rating in books?",
        "answer = books.groupby('genre').rating.mean().idxmax()", lambda a: a.names("travel", "crime", "poetry")),

    one("ink-revenue", ORDERS, "How much money did ink bring in? Use orders, where price is per unit.",
        "answer = orders.query('product == \"ink\"').eval('units * price').sum()", lambda a: a.says(256.5)),
    one("fare-total", TRIPS, "What do the fares in trips add up to?",
        "answer = trips.fare.str[1:].astype(float).sum()", lambda a: a.says(123)),
    one("csv-mean", {"scores.csv": SCORES_CSV}, "What is the mean maths mark in scores.csv?",
        "import pandas as pd; answer = pd.read_csv('scores.csv').query('subject == \"maths\"').mark.mean()",
        lambda a: a.says(73)),
]

COLUMNS = [
    one("fahrenheit", WEATHER, "Add a column temp_f to weather with the temperature in Fahrenheit.",
        "weather['temp_f'] = weather.temp_c * 1.8 + 32",
        lambda a: close(a["weather"].temp_f, [37.4, 41.9, 30.2, 32.9, 44.6, 49.1, 39.2, 27.5, 42.8, 51.8])),
    one("long-book", BOOKS, "Give books a boolean column is_long, true for more than 300 pages.",
        "books['is_long'] = books.pages > 300", lambda a: list(a["books"].is_long) == [1, 0, 1, 0, 0, 1, 0, 1, 0]),
    one("team-mean", STAFF, "I need a team_age column in staff that holds the mean age of each person's team.",
        "staff['team_age'] = staff.groupby('team').age.transform('mean')",
        lambda a: close(a["staff"].team_age, [34.33, 47, 47, 38.33, 34.33, 38.33, 47, 34.33, 38.33])),

    one("parse-fare", TRIPS, "Turn the fare column of trips into numbers.",
        "trips['fare'] = trips.fare.str[1:].astype(float)",
        lambda a: close(a["trips"].fare, [7.5, 21, 11.25, 30, 21, 6, 16.5, 9.75])),
    one("fill-rain", WEATHER, "Replace the missing rain values in weather with 0.",
        "weather['rain_mm'] = weather.rain_mm.fillna(0)",
        lambda a: close(a["weather"].rain_mm, [0, 4.2, 0, 1.1, 0, 12.6, 0, 0.4, 7.9, 0])),
    one("capitalise", STAFF, "The names in staff are all lower case. Capitalise them.",
        "staff['name'] = staff.name.str.title()",
        lambda a: " ".join(a["staff"].name) == "Ada Bo Cyrus Dee Eli Fay Gus Hana Ivo"),
]

PLOTS = [
    one("scatter", STAFF, "Make a scatter plot from staff with age on the x axis and salary on the y axis.",
        "staff.plot.scatter('age', 'salary')", lambda a: a.drew(lambda ax: points(ax)[1] == [51, 71500])),
    one("bars", ORDERS, "Draw a bar chart of total units per product in orders.",
        "orders.groupby('product').units.sum().plot.bar()", lambda a: a.drew(lambda ax: heights(ax) == [32, 53, 66])),
    one("histogram", BOOKS, "Plot a histogram of the pages in books, with 4 bins and the title Length.",
        "books.pages.plot.hist(bins=4, title='Length')",
        lambda a: a.drew(lambda ax: heights(ax) == [2, 2, 2, 3] and ax.get_title() == "Length")),
]

FILES = [
    one("fix-mean", {"stats.py": data.MEAN_PY}, "mean([2, 4]) in stats.py gives 6 instead of 3. Fix it.",
        swap("stats.py", " - 1", ""),
        lambda a: module("stats.py")["mean"]([1, 2, 6]) == 3 and module("stats.py")["total"]([1, 2]) == 3),
    one("fix-area", {"shapes.py": data.SHAPES_PY}, "Fix the formula of circle_area in shapes.py.",
        swap("shapes.py", "2 * math.pi", "r * math.pi"),
        lambda a: close([module("shapes.py")["circle_area"](3), module("shapes.py")["square"](3)], [28.274, 9])),
    one("fix-name", {"greet.py": data.GREET_PY},
        "Calling greet in greet.py raises a NameError. Please repair the file.",
        swap("greet.py", "mesage", "message"), lambda a: module("greet.py")["shout"]("x") == "HELLO, X"),

    one("set-timeout", {"config.json": data.CONFIG_JSON}, "Set the timeout in config.json to 90.",
        swap("config.json", "30", "90"),
        lambda a: json.loads(Path("config.json").read_text()) == {"host": "db1", "retries": 3, "timeout": 90}),
    one("raise-limit", {"limits.py": data.LIMITS_PY}, "Raise the maximum number of rows in limits.py to 500.",
        swap("limits.py", "MAX_ROWS = 100", "MAX_ROWS = 500"),
        lambda a: [module("limits.py")[key] for key in ("MIN_ROWS", "MAX_ROWS", "MAX_COLUMNS")] == [10, 500, 100]),
    one("fix-spelling", {"notes.md": data.NOTES_MD}, "There is a spelling mistake in notes.md. Correct it.",
        swap("notes.md", "recieved", "received"),
        lambda a: Path("notes.md").read_text().strip() == data.NOTES_MD.replace("recieved", "received").strip()),
]

THREE_STEPS = [
    one("revenue-report", ORDERS,
        "Add a revenue column (units times price) to orders, store the total revenue of each region in a Series "
        "named by_region, and tell me the revenue of the best region.",
        "orders['revenue'] = orders.units * orders.price; by_region = orders.groupby('region').revenue.sum()\n"
        "answer = by_region.max()",
        lambda a: close([a["orders"].revenue.sum()], [530.75]), lambda a: close([a["by_region"]["West"]], [76.5]),
        lambda a: a.says(160)),
    one("clean-trips", TRIPS,
        "Drop the duplicate rows from trips. Then convert fare to a float. Finally report the mean fare.",
        "trips = trips.drop_duplicates(); trips['fare'] = trips.fare.str[1:].astype(float)\n"
        "answer = trips.fare.mean()",
        lambda a: len(a["trips"]) == 7, lambda a: a["trips"].fare.max() == 30, lambda a: a.says(14.57)),
    one("rated-books", BOOKS,
        "Remove the books with no rating from books, add a column hours equal to pages divided by 40, and say how "
        "many hours all the remaining books take together.",
        "books = books.dropna(); books['hours'] = books.pages / 40; answer = books.hours.sum()",
        lambda a: len(a["books"]) == 7, lambda a: close(a["books"].hours, a["books"].pages / 40),
        lambda a: a.says(47.075)),

    one("seniors", STAFF,
        "Put the people in staff who are over 40 in a new frame seniors, sort it by salary from high to low, and save "
        "it as seniors.csv without the index.",
        "seniors = staff[staff.age > 40].sort_values('salary', ascending=False)\n"
        "seniors.to_csv('seniors.csv', index=0)",
        lambda a: set(a["seniors"].name) == {"bo", "dee", "gus", "ivo"},
        lambda a: list(pd.read_csv("seniors.csv").name) == ["gus", "bo", "ivo", "dee"],
        lambda a: list(pd.read_csv("seniors.csv")) == ["name", "team", "age", "salary"]),
    one("stock", {"stock.csv": STOCK_CSV},
        "1. Load stock.csv into a DataFrame called stock.\n2. Add a column load, which is count times weight.\n"
        "3. Write the rows with a count above zero to in_stock.csv.",
        "import pandas as pd; stock = pd.read_csv('stock.csv'); stock['load'] = stock['count'] * stock.weight\n"
        "stock[stock['count'] > 0].to_csv('in_stock.csv')",
        lambda a: "bolt" in set(a["stock"]["item"]), lambda a: close([a["stock"]["load"].sum()], [389.5]),
        lambda a: list(pd.read_csv("in_stock.csv")["item"]) == ["bolt", "rod", "plate", "hinge"]),
    one("marks", {"scores.csv": SCORES_CSV},
        "Read scores.csv as scores, compute each pupil's mean mark as a Series means, then export means to means.csv.",
        "import pandas as pd; scores = pd.read_csv('scores.csv'); means = scores.groupby('pupil').mark.mean()\n"
        "means.to_csv('means.csv')",
        lambda a: len(a["scores"]) == 6, lambda a: close(a["means"], [67.5, 79.5, 68]),
        lambda a: "Bea,79.5" in Path("means.csv").read_text()),

    one("rain-plot", WEATHER,
        "In weather, fill the gaps in rain_mm with zero, add its running total as rain_total, and plot that as a line.",
        "weather['rain_mm'] = weather.rain_mm.fillna(0); weather['rain_total'] = weather.rain_mm.cumsum()\n"
        "weather.rain_total.plot()",
        lambda a: a["weather"].rain_mm.notna().all(), lambda a: close(a["weather"].rain_total[-2:], [26.2, 26.2]),
        lambda a: a.drew(lambda ax: close(ax.lines[0].get_ydata()[-2:], [26.2, 26.2]))),
    one("pay-plot", STAFF,
        "Rename the salary column of staff to pay, keep the highest pay of each team in top_pay, and show top_pay as "
        "a bar chart.",
        "staff = staff.rename(columns={'salary': 'pay'}); top_pay = staff.groupby('team').pay.max()\n"
        "top_pay.plot.bar()",
        lambda a: "pay" in a["staff"] and "salary" not in a["staff"],
        lambda a: all(pay in str(a["top_pay"]) for pay in ("83400", "50100", "61800")) and len(a["top_pay"]) == 3,
        lambda a: a.drew(lambda ax: heights(ax) == [50100, 61800, 83400])),
    one("pen-plot", ORDERS,
        "Select the pen rows of orders into pens. Make a scatter plot of their price (x) against units (y). Also, how "
        "many pens were sold in all?",
        "pens = orders[orders['product'] == 'pen']; pens.plot.scatter('price', 'units'); answer = pens.units.sum()",
        lambda a: list(a["pens"].units) == [12, 7, 31, 3],
        lambda a: a.drew(lambda ax: points(ax) == [[1.5, 12], [1.75, 7], [1.25, 31], [2, 3]]), lambda a: a.says(53)),

    one("tax", {"tax.py": data.TAX_PY},
        "with_tax in tax.py subtracts the tax, so make it add it. Then change RATE to 0.25, and tell me what "
        "with_tax(88) returns.",
        swap("tax.py", "net - net", "net + net") + swap("tax.py", "0.2", "0.25") + "answer = 110",
        lambda a: module("tax.py")["with_tax"](1) > 1, lambda a: module("tax.py")["RATE"] == 0.25,
        lambda a: a.says(110)),
    one("miles", {"distance.py": data.UNITS_PY},
        "Fix to_km in distance.py, which divides where it should multiply. Use it to convert 26 miles, storing the "
        "result in race_km, and write that number to race.txt.",
        swap("distance.py", "/", "*") + "race_km = 41.834; pathlib.Path('race.txt').write_text('41.834')",
        lambda a: close([module("distance.py")["to_km"](10)], [16.09]), lambda a: close([a["race_km"]], [41.834]),
        lambda a: "41.8" in Path("race.txt").read_text()),
    one("new-module", "lengths = [3, 8, 14]",
        "Create a file helpers.py with a function cube(x), apply it to each item of lengths to get a list volumes, "
        "and give me the sum of volumes.",
        "open('helpers.py', 'w').write('def cube(x): return x ** 3'); volumes = [27, 512, 2744]; answer = 3283",
        lambda a: module("helpers.py")["cube"](2) == 8, lambda a: list(a["volumes"]) == [27, 512, 2744],
        lambda a: a.says(3283)),
]
# fmt: on

TUNING = [*QUESTIONS, *COLUMNS, *PLOTS, *FILES, *THREE_STEPS]
