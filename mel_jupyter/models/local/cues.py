"""What the harness says to the model. A CPU reads some 25 tokens a second, so every word is paid for in waiting."""

SYSTEM = """\
You work in the user's live Jupyter kernel, where their variables already exist. Never make up data.
Act with one short code block, with no comments, and you will be shown its result. Do only what is asked.
```python runs code in the kernel
```sh runs a shell command
```read shows the file named in the block
```diff PATH changes lines of a file
```write PATH makes a new file"""

EXAMPLE = (
    (
        "user",
        "cars: DataFrame (make str, kg int64, year int64)\n\nDrop the cars made before 1990.",
    ),
    ("assistant", "```python\ncars = cars[cars['year'] >= 1990].copy()\n```"),
    ("user", "Result: [rebound cars: 90 → 71 rows]\n\nWhich make is the lightest?\nPrint the answer."),
    ("assistant", "```python\nprint(cars.groupby('make')['kg'].mean().idxmin())\n```"),
    ("user", "Result: Fiat\n\nReply to the user."),
    ("assistant", "Fiat is the lightest make."),
    ("user", "File app.py:\ndef half(n):\n    return n * 2\n\nFix half in app.py."),
    ("assistant", "```diff app.py\n-    return n * 2\n+    return n / 2\n```"),
    ("user", "Result: Edited app.py\n\nReply to the user."),
    ("assistant", "I changed `half` to divide by 2."),
)

PRINT = "Print the answer."
NAME_IT = "Name it `{name}`."
RETRY = "That failed. Correct it, in a different way: {title}"
NOTHING_CHANGED = "That changed nothing. Now do it, and keep the result: {title}"
NOTHING_SHOWN = "That showed nothing. Print the answer to: {title}"
FILE_UNTOUCHED = "That did not touch {file}. Do it there: {title}"
GO_ON = "Do what is left of: {title}"
IMPORT_IT = "Import it first: from {module} import {name}"
ANSWER = "Reply to the user."
ANSWER_TO = "Reply to the user, from the results: {title}"
