"""The one function from events to state. It reads no clock and no disk."""

from collections.abc import Iterable
from typing import TypeVar, assert_never

from mel_jupyter.engine import events as e
from mel_jupyter.engine.actions import Outcome
from mel_jupyter.engine.messages import Reply, Usage
from mel_jupyter.engine.state import Call, Completion, Item, Message, Notice, RunState, Step, TaskCard
from mel_jupyter.engine.tasks import Task, newly_completed, progress

LIVE_OUTPUT_CHARS = 4000
AnItem = TypeVar("AnItem", bound=Item)


def fold(events: Iterable[e.Event]) -> RunState:
    remaining = iter(events)
    first = next(remaining, None)
    if not isinstance(first, e.Started):
        raise ValueError("a run begins with a `started` event")
    state = RunState(first, updated=first.time, kernel=first.kernel, auto=first.auto)
    for event in remaining:
        apply(state, event)
    return state


def apply(state: RunState, event: e.Event) -> None:
    """Fold one more event into `state`, in place, as copying would make a long run quadratic."""
    if state.active and not isinstance(event, e.Resumed):
        state.seconds += max(0, event.time - state.updated)
    state.updated = event.time
    state.structural_events += not e.is_chatty(event)
    state.activity = None
    if isinstance(event, e.Said | e.Replied):
        state.last_spoken = event.time
    match event:
        case e.Started():
            raise ValueError("a run starts only once")
        case e.Resumed():
            _set_active(state, None)
            state.kernel, state.auto = event.kernel, event.auto
            _add_notice(state, event)
        case e.Ended():
            _set_active(state, event)
        case e.Connected():
            state.connected = event
        case e.Said():
            _say(state, event)
        case e.StepStarted():
            _start_step(state, event)
        case e.Fragment():
            step = _touch(state.steps[-1])
            if event.channel == "text":
                step.text += event.text
            else:
                step.thinking += event.text
        case e.Progress():
            state.activity = event
        case e.Retrying():
            state.activity = event
            if state.steps and state.steps[-1].reply is None:
                step = _touch(state.steps[-1])
                step.text = step.thinking = ""
        case e.Replied():
            _reply(state, event.reply)
        case e.Proposed():
            _touch(state.calls[event.call]).proposal = event.proposal
        case e.Asked():
            state.gates[event.gate.id] = event.gate
            if event.gate.call:
                call = _touch(state.calls[event.gate.call])
                call.gate, call.answer = event.gate, None
        case e.Answered():
            gate = state.gates.pop(event.gate)
            if gate.call:
                _touch(state.calls[gate.call]).answer = event.answer
        case e.CallStarted():
            _start_call(state, _touch(state.calls[event.call]))
        case e.Printed():
            call = _touch(state.calls[event.call])
            call.live_output = (call.live_output + event.text)[-LIVE_OUTPUT_CHARS:]
        case e.CallFinished():
            _finish(state, event.call, event.outcome)
        case e.TasksWritten():
            _write_tasks(state, state.calls[event.call], event.tasks)
            done, total = progress(event.tasks)
            state.plan_approved = True
            _finish(state, event.call, Outcome(note=event.note or f"Saved: {done}/{total} completed."))
        case e.Compacted():
            state.compaction = event
            _add_notice(state, event)
        case e.Summarised():
            state.entries.append(event)
            state.compaction = e.Compacted(time=event.time, ceiling=state.compaction.ceiling)
            state.usage += event.usage
            _add_notice(state, event)
        case e.Reverted():
            state.undone = event.direction == "undo"
            _add_notice(state, event)
        case e.Noticed() | e.Trimmed():
            _add_notice(state, event)
        case e.Nested():
            _nest(state, event)
        case _:
            assert_never(event)
    if state.active:
        state.status = "waiting" if any(state.open_gates()) else "running"


def apply_unwritten(state: RunState, event: e.Ended | e.Noticed) -> None:
    """Fold in an event that is in no journal. It does not count, so that positions in the journal stay right."""
    apply(state, event)
    state.structural_events -= 1


def _touch(item: AnItem) -> AnItem:
    item.version += 1
    return item


def _key(state: RunState) -> str:
    return f"e{state.structural_events}"


def _add_notice(
    state: RunState, event: e.Noticed | e.Compacted | e.Summarised | e.Resumed | e.Reverted | e.Trimmed
) -> None:
    state.items.append(Notice(key=f"{_key(state)}.{len(state.items)}", event=event))


def _set_active(state: RunState, ended: e.Ended | None) -> None:
    state.ended = ended
    state.status = ended.status if ended else "running"
    state.gates.clear()
    _mark_unfinished(state, ended is not None)
    for call in _touch(state.steps[-1]).calls if state.steps else ():
        if call.outcome is None:
            _touch(call)
        if call.child and call.child.active:
            # A killed kernel leaves sub-agents with no ending of their own.
            _set_active(call.child, ended or e.Ended(time=state.updated, status="paused", cause="killed"))


def _mark_unfinished(state: RunState, over: bool) -> None:
    if state.task_card:
        _touch(state.task_card).unfinished = over and any(task.is_open for task in state.tasks)


def _say(state: RunState, said: e.Said) -> None:
    if said.kind == "request":
        _mark_unfinished(state, True)
        _drop_cut_attempt(state)
        state.prompt, state.task_card, state.turn_start = said.text, None, len(state.steps)
        state.plan_approved = state.reminded = False
    state.reminded |= said.kind == "reminder"
    message = Message(key=_key(state), said=said)
    state.inbox.append(message)
    state.items.append(message)


def _start_step(state: RunState, event: e.StepStarted) -> None:
    for message in state.inbox:
        _touch(message).heard = True
        state.entries.append(message.said)
    state.inbox.clear()
    compacted = _last_is_compaction(state)
    _drop_cut_attempt(state)
    number = len(state.steps) + 1
    step = Step(
        key=_key(state), number=number, tokens=event.tokens, started_at=state.structural_events, compacted=compacted
    )
    state.steps.append(step)
    state.items.append(step)


def _drop_cut_attempt(state: RunState) -> None:
    """A step that got no whole reply gives its number to the next."""
    if state.steps and state.steps[-1].reply is None:
        state.items.remove(state.steps.pop())


def _last_is_compaction(state: RunState) -> bool:
    last = state.items[-1] if state.items else None
    return isinstance(last, Notice) and isinstance(last.event, e.Compacted | e.Summarised)


def _reply(state: RunState, reply: Reply) -> None:
    step = _touch(state.steps[-1])
    step.reply, step.text, step.thinking = reply, reply.text, reply.thinking
    step.calls = [Call(key=f"{step.number}.{index}", request=call) for index, call in enumerate(reply.calls)]
    state.calls.update((call.key, call) for call in step.calls)
    state.items.extend(step.calls)
    state.entries.append(step)
    _count_usage(state, reply)


def _count_usage(state: RunState, reply: Reply) -> None:
    usage = reply.usage + Usage(requests=1 - reply.usage.requests)
    if reply.source == "replayed":
        state.saved += usage
    else:
        state.usage += usage


def _start_call(state: RunState, call: Call) -> None:
    call.started, call.outcome = True, None
    call.task = next((task.title for task in state.tasks if task.status == "in_progress"), None)
    if state.undone and call.acted:
        state.undone = False
        for earlier in state.acts():
            earlier.built_over = earlier is not call


def _finish(state: RunState, key: str, outcome: Outcome) -> None:
    call = _touch(state.calls[key])
    if call.gate:
        state.gates.pop(call.gate.id, None)
    call.outcome, call.live_output, call.finished_at = outcome, "", state.structural_events
    state.files_seen.update(outcome.files_seen)


def _write_tasks(state: RunState, call: Call, tasks: tuple[Task, ...]) -> None:
    added: list[Item] = []
    finished = newly_completed(state.tasks, tasks)
    if state.task_card is None:
        state.task_card = TaskCard(key=_key(state), tasks=tasks)
        added.append(state.task_card)
    _touch(state.task_card).tasks = tasks
    done, total = progress(tasks)
    for count, task in enumerate(finished, done - len(finished) + 1):
        added.append(Completion(key=f"{_key(state)}.{count}", title=task.title, done=count, total=total))
    # Straight after the call that wrote them, and so before the later calls of the same reply.
    place = next(index for index in range(len(state.items), 0, -1) if state.items[index - 1] is call)
    state.items[place:place] = added


def _nest(state: RunState, nested: e.Nested) -> None:
    call = _touch(state.calls[nested.call])
    if call.child is None:
        call.child = fold([nested.event])
    else:
        apply(call.child, nested.event)
    if isinstance(inner := e.innermost(nested), e.Replied):
        _count_usage(state, inner.reply)
    elif isinstance(inner, e.CallFinished):
        # The outermost run's count is set last, which puts the calls of every agent in one order.
        _owner(state, nested).calls[inner.call].finished_at = state.structural_events


def _owner(state: RunState, event: e.Event) -> RunState:
    while isinstance(event, e.Nested) and (child := state.calls[event.call].child):
        state, event = child, event.event
    return state
