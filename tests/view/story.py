"""Hand-made runs: scripted events, folded as they are told."""

from html.parser import HTMLParser

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Code, Diff, Gate, Hunk, Outcome, Proposal
from mel_jupyter.engine.fold import apply, fold
from mel_jupyter.engine.messages import Reply, ToolCall, Usage
from mel_jupyter.engine.tasks import Task


def snippet(code):
    return Proposal(effect="python", title="Run Python", code=Code(language="python", text=code, argument="code"))


def edit(*lines, path="load.py", start=1):
    diff = Diff(path=path, hunks=(Hunk(old_start=start, new_start=start, lines=lines),))
    return Proposal(effect="write", title=f"Edit {path}", diff=diff, rule="edits")


class Story:
    def __init__(self, prompt="Fix the fares", **started):
        self.state = fold([e.Started(id="run-1", prompt=prompt, **started)])
        self.events = [self.state.started]
        self.listeners = []
        self.tell(e.Said(kind="request", text=prompt))

    def tell(self, *events):
        for event in events:
            self.events.append(event)
            apply(self.state, event)
            for listener in self.listeners:
                listener()
        return self

    def step(self, text="", tool=None, tokens=100, **reply):
        """Returns the key of its call."""
        calls = (ToolCall(id="c", name=tool, arguments="{}"),) if tool else ()
        usage = Usage(input_tokens=tokens, output_tokens=10)
        self.tell(e.StepStarted(tokens=tokens), e.Replied(reply=Reply(text=text, calls=calls, usage=usage, **reply)))
        return f"{len(self.state.steps)}.0"

    def propose(self, proposal, text=""):
        key = self.step(text, "a_tool")
        self.tell(e.Proposed(call=key, proposal=proposal))
        return key

    def act(self, proposal, text="", **outcome):
        key = self.propose(proposal, text)
        return self.tell(e.CallStarted(call=key), e.CallFinished(call=key, outcome=Outcome(**outcome)))

    def ask(self, proposal):
        key = self.propose(proposal)
        gate = Gate(id=f"gate-{key}", kind="approval", call=key)
        self.tell(e.Asked(gate=gate))
        return gate, self.state.calls[key]

    def tasks(self, **statuses):
        rows = tuple(Task(title=title, status=status) for title, status in statuses.items())
        return self.tell(e.TasksWritten(call=self.step(tool="update_tasks"), tasks=rows))

    def end(self, answer="", status="completed", **ended):
        if answer:
            self.step(answer)
        return self.tell(e.Ended(status=status, **ended)).state


class Page(HTMLParser):
    """The elements and the text of some HTML. `unfolded` leaves out what closed <details> hide."""

    def __init__(self, html):
        super().__init__()
        self.elements, self.text, self.unfolded, self._open = [], "", "", []
        self.feed(html)

    @property
    def tags(self):
        return {tag for tag, _ in self.elements}

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))
        if tag in ("style", "summary", "details"):
            self._open.append("open" if "open" in dict(attributes) else tag)

    def handle_endtag(self, tag):
        if tag in ("style", "summary", "details"):
            self._open.pop()

    def handle_data(self, data):
        if "style" not in self._open:
            self.text += data
            if "details" not in (self._open[:-2] if self._open[-1:] == ["summary"] else self._open):
                self.unfolded += data
