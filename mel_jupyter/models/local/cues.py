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
    ("user", "Result: [rebound cars: 90 → 71 rows]\n\nScatter kg against year, titled Mass."),
    ("assistant", "```python\ncars.plot(kind='scatter', x='year', y='kg', title='Mass')\n```"),
    ("user", "Result: [1 figure shown to the user]\n\nWhich make is the heaviest on average?\nPrint the answer."),
    ("assistant", "```python\nprint(cars.groupby('make')['kg'].mean().nlargest(1))\n```"),
    ("user", "Result: Volvo 1500.5\n\nReply to the user."),
    ("assistant", "Volvo is the heaviest, with a mean of 1500.5."),
    ("user", "File app.py:\ndef half(n):\n    return n * 2\nprint(half(8))\n\nFix half in app.py."),
    ("assistant", "```diff app.py\n-    return n * 2\n+    return n / 2\n```"),
    ("user", "Result: Edited app.py\n\nReply to the user."),
    ("assistant", "I changed `half` to divide by 2."),
)

PRINT = "Print the answer."
NAME_IT = "Name it `{name}`."
ASSIGN_TO = "Assign it: `{name} = ...`"
SYNTAX = "Line {line} has a syntax error: {error}"
USE_EXACTLY = "Use exactly {terms}."
USE_FOR = "For the {words}, use `{name}`."
EXISTS = "`{name}` already exists. Use it as it is."
NO_COERCING = "Do not use errors='coerce'. Take any other characters out of the text first."
HAS_A_HEADER = "The file has its own header, so give no names."
KEEP_THE_INDEX = "Keep the index, which holds its labels."
KEEP_A_SERIES = "Keep it a Series, with no reset_index."
ROUND_LAST = "Put the whole formula in brackets, and round that."
WITH_ITS_VALUE = "Print the value, not only its label."
SAME_LINES = "The new lines must differ from the old."
KEEP_IT_VALID = "Keep the file valid Python, with its indentation."
WORK_IT_OUT = "Work it out from the data."
RETRY = "That failed. Correct it, in a different way: {title}"
NOT_KEPT = "That only showed it. Assign it to a variable: {title}"
NOTHING_CHANGED = "That changed nothing. Now do it, and keep the result: {title}"
SAME_AS_BEFORE = "That left the data as it was. Write it correctly: {title}"
NOTHING_SHOWN = "That showed nothing. Print the answer to: {title}"
FILE_UNTOUCHED = "That did not touch {file}. Do it there: {title}"
GO_ON = "Do what is left of: {title}"
ANSWER = "Reply to the user."
ANSWER_FOR_ALL = "Reply to the user, about all the steps."
ANSWER_TO = "Reply to the user, from the results: {title}"
