"""The variables and files that the held-out jobs start with. The data is made up. Do not read it while tuning."""

_IMPORTS = "import pandas as pd\n"

FLATS = f"""{_IMPORTS}flats = pd.DataFrame({{
    "district": ["Harbour", "Mill", "Abbey", "Harbour", "Abbey", "Mill", "Harbour", "Abbey", "Harbour"],
    "bedrooms": [1, 2, 3, 2, 1, 3, 1, 2, 2],
    "sqm": [40, 64, 90, 55, 32, 80, 36, 60, 50],
    "rent": [1020, 800, 1395, 1210, 640, 1140, 765, 1035, 1125],
}})"""

TICKETS = f"""{_IMPORTS}tickets = pd.DataFrame({{
    "ref": ["T-a", "T-b", "T-c", "T-d", "T-e", "T-f", "T-g", "T-h", "T-i", "T-j"],
    "channel": ["email", "chat", "phone", "chat", "email", "phone", "chat", "email", "chat", "phone"],
    "state": ["closed", "closed", "open", "spam", "closed", "closed", "open", "spam", "closed", "closed"],
    "wait_min": [95, 14, 41, 2, 130, 27, 19, 240, 33, 58],
}})"""

SEEDLINGS = f"""{_IMPORTS}seedlings = pd.DataFrame({{
    "pot": ["A", "B", "C", "D", "E", "F", "G", "H"],
    "soil": ["clay", "peat", "sand", "clay", "peat", "sand", "peat", "clay"],
    "start_cm": [4.0, 3.5, 5.0, 4.5, 3.0, 5.5, 4.0, 3.5],
    "end_cm": [11.5, 16.0, 9.0, 13.5, 14.5, 8.5, 18.0, 10.0],
}})"""

PARCELS = f"""{_IMPORTS}parcels = pd.DataFrame({{
    "tracking": ["LX-204", "PT-881", "LX-317", "RO-552", "PT-960", "RO-148", "LX-733"],
    "mass": ["2.5 kg", "12 kg", "0.8 kg", "7.4 kg", "3 kg", "15.6 kg", "1.3 kg"],
    "insured": ["yes", "no", "no", "yes", "no", "yes", "no"],
}})"""

POOL = f"""{_IMPORTS}pool = pd.DataFrame({{
    "week": [1, 2, 3, 4, 5, 6, 7, 8],
    "adults": [212, 198, 240, 265, 231, 288, 305, 274],
    "children": [96, 121, 88, 143, 170, 152, 109, 187],
}})"""

SONGS = f"""{_IMPORTS}songs = pd.DataFrame({{
    "track": ["Low Tide", "Neon", "Paper Moth", "Quarry", "Rust", "Slow Bus", "Tinsel", "Uphill"],
    "artist": ["Odile", "Varga", "Odile", "Juniper", "Varga", "Juniper", "Odile", "Varga"],
    "seconds": [210, 186, 255, 312, 174, 228, 198, 270],
    "streams": [5400, 12800, None, 3100, 9650, None, 7250, 1900],
}})"""

EXPENSES_CSV = """\
date,category,amount
2025-03-02,groceries,42.10
2025-03-04,transport,18.00
2025-03-07,groceries,27.65
2025-03-11,leisure,55.00
2025-03-15,transport,23.40
2025-03-19,groceries,61.85
2025-03-26,leisure,12.50
"""
RACE_CSV = """\
runner,club,finish_s
Noor,Otters,1412
Piet,Hares,1288
Quinn,Otters,1530
Rosa,Hares,1247
Sami,Stags,1365
Tove,Stags,1301
"""

GRADING_PY = """\
PASS_MARK = 55


def has_passed(score):
    return score > PASS_MARK


def pass_count(scores):
    return len([score for score in scores if has_passed(score)])
"""
SLUGS_PY = """\
def words(heading):
    return heading.lower().split()


def slugify(heading):
    slug = "-".join(words(heading))
"""
TRAIN_TOML = """\
[training]
epochs = 16
batch_size = 16
shuffle = true

[output]
folder = "runs"
"""
POSTAGE_PY = """\
BASE_FEE = 3.0
PER_KG = 1.4


def postage(kg):
    return BASE_FEE + PER_KG
"""
