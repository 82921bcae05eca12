"""The scripted replies that the cases are made of."""

import itertools
import time
from dataclasses import dataclass, field

from tests.support.script import Reply, call

SENTENCE = "The fares in this batch look plausible, so I will go on to the next one and compare the two. "
SECTION = """\
## Finding {number}

The **median** fare rose from $8 to $11 in batch {number}, with $R^2=0.4$; see `fares_{number}` and the list below.
{prose}

- Short trips cost more for each kilometre.
- Night trips are rare, and dear.

```python
fares_{number} = trips.groupby("hour").fare.median()
```

| Hour | Fare |
|---|---|
| 8 | 11.5 |

"""
# No two steps are alike, so that no cache of ours can flatter a repeated run.
_batches = itertools.count()


@dataclass(frozen=True)
class Streamed(Reply):
    """Text in pieces of `width` characters, `gap` seconds apart. So are a call's arguments, if there is no text."""

    width: int = 20
    gap: float = 0
    sent_at: list = field(default_factory=list)

    def split(self, text):
        width = self.width if text is self.text or not self.text else len(text) or 1
        began = time.monotonic()
        for number, start in enumerate(range(0, len(text), width)):
            if self.gap:
                time.sleep(max(0, began + number * self.gap - time.monotonic()))
            self.sent_at.append(time.time())
            yield text[start : start + width]


def python(code):
    return call("run_python", code=code)


def long_run(steps, gap=0):
    """Each round-trip streams 50 fragments. All but the last then run a snippet that prints 8 KB."""
    snippet = "batch = {0}\nprint('\\n'.join(f'{{batch:4}} {{n:4}} ' + 'fare 12.50 km 3.1 ' * 3 for n in range(123)))"
    text = (SENTENCE * 4)[:295]
    calls = [*((python(snippet.format(next(_batches) % 10_000)),) for _ in range(steps - 1)), ()]
    return [Streamed(f"{next(_batches) % 1000:3}: {text}", made, width=6, gap=gap) for made in calls]


def report(characters):
    """Markdown with prose, lists, code, tables and maths."""
    sections = (SECTION.format(number=number, prose=SENTENCE * 6) for number in range(characters // 800 + 1))
    return "".join(sections)[:characters]


def task_list(rows, done):
    statuses = ["completed"] * done + ["pending"] * (rows - done)
    tasks = [{"title": f"Check the fares of route {row}", "status": status} for row, status in enumerate(statuses)]
    return call("update_tasks", tasks=tasks)
