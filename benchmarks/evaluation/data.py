"""The variables and files that the jobs start with. The data is made up."""

_IMPORTS = "import pandas as pd\n"

ORDERS = f"""{_IMPORTS}orders = pd.DataFrame({{
    "region": ["North", "South", "East", "North", "East", "South", "West", "East", "North", "West", "South", "East"],
    "product": ["pen", "ink", "pad", "pad", "pen", "pen", "ink", "ink", "ink", "pad", "pad", "pen"],
    "units": [12, 5, 9, 20, 7, 31, 4, 15, 8, 11, 26, 3],
    "price": [1.5, 8.0, 3.25, 3.0, 1.75, 1.25, 9.5, 7.5, 8.25, 3.5, 2.75, 2.0],
}})"""

WEATHER = f"""{_IMPORTS}weather = pd.DataFrame({{
    "day": pd.date_range("2024-01-27", periods=10),
    "temp_c": [3.0, 5.5, -1.0, 0.5, 7.0, 9.5, 4.0, -2.5, 6.0, 11.0],
    "rain_mm": [0.0, 4.2, None, 1.1, 0.0, 12.6, None, 0.4, 7.9, None],
}})"""

STAFF = f"""{_IMPORTS}staff = pd.DataFrame({{
    "name": ["ada", "bo", "cyrus", "dee", "eli", "fay", "gus", "hana", "ivo"],
    "team": ["ops", "lab", "lab", "sales", "ops", "sales", "lab", "ops", "sales"],
    "age": [34, 51, 28, 45, 39, 23, 62, 30, 47],
    "salary": [48200, 71500, 52300, 58900, 50100, 39700, 83400, 45600, 61800],
}})"""

TRIPS = f"""{_IMPORTS}trips = pd.DataFrame({{
    "driver": ["Kim", "Lou", "Kim", "Max", "Lou", "Kim", "Max", "Lou"],
    "km": [2.0, 8.5, 4.0, 12.0, 8.5, 1.5, 6.0, 3.0],
    "fare": ["$7.50", "$21.00", "$11.25", "$30.00", "$21.00", "$6.00", "$16.50", "$9.75"],
}})"""

BOOKS = f"""{_IMPORTS}books = pd.DataFrame({{
    "title": ["Ash", "Brine", "Cobalt", "Dune Road", "Ember", "Fjord", "Gale", "Heath", "Iris"],
    "genre": ["crime", "poetry", "crime", "travel", "crime", "travel", "poetry", "crime", "travel"],
    "pages": [320, 88, 410, 256, 198, 344, 64, 505, 172],
    "rating": [4.1, 3.6, None, 4.4, 3.2, 4.8, None, 3.9, 4.0],
}})"""

SCORES_CSV = "pupil,subject,mark\nAl,maths,77\nAl,art,58\nBea,maths,93\nBea,art,66\nCy,maths,49\nCy,art,87\n"
STOCK_CSV = "item,count,weight\nbolt,140,0.2\nnut,0,0.1\nrod,35,4.5\nplate,12,9.0\nclip,0,0.05\nhinge,64,1.5\n"

MEAN_PY = """\
def total(values):
    return sum(values)


def mean(values):
    return total(values) / (len(values) - 1)
"""
SHAPES_PY = """\
import math


def square(side):
    return side * side


def circle_area(r):
    return 2 * math.pi * r
"""
GREET_PY = """\
def greet(name):
    message = "Hello, " + name
    return mesage


def shout(name):
    return greet(name).upper()
"""
CONFIG_JSON = '{\n  "host": "db1",\n  "retries": 3,\n  "timeout": 30\n}\n'
LIMITS_PY = "MIN_ROWS = 10\nMAX_ROWS = 100\nMAX_COLUMNS = 100\n"
NOTES_MD = "# Notes\n\nThe survey ran in March.\nWe recieved 212 replies.\nMost came by post.\n"
TAX_PY = "RATE = 0.2\n\n\ndef with_tax(net):\n    return net - net * RATE\n"
UNITS_PY = "def to_km(miles):\n    return miles / 1.609\n"
