"""`%mel context`: goes through the start of a turn on a run that is stored nowhere, and sends nothing."""

import asyncio

from mel_jupyter.engine import context
from mel_jupyter.engine import events as e
from mel_jupyter.engine.fold import fold
from mel_jupyter.models.connect import default_spec
from mel_jupyter.session.driver import Driver
from mel_jupyter.session.session import Session
from mel_jupyter.store.journal import NoJournal


def scratch_run(session: Session, model: str | None = None) -> Driver:
    state = fold([e.Started(id="scratch", prompt="", model=model, kernel=session.kit.id)])
    return Driver(session.kit, session, session.kit.store(), NoJournal(), state, session.kit.redactor())


def next_request(session: Session) -> str:
    history = session.runs.since_summary(session.conversation.current())
    named = history[-1].started.model if history and not default_spec(session.kit.settings()) else None
    parts = scratch_run(session, named).assemble()
    parts.log.emit(e.Said(kind="request", text="(your next request)", scene=parts.look()))
    stepper = asyncio.run_coroutine_threadsafe(parts.loop(history), session.kit.loop).result().stepper
    request, tokens = stepper.fitted()
    connected = parts.log.state.connected
    assert connected is not None
    total = f"About {tokens:,} tokens, of the {connected.window:,} that {connected.model} takes."
    summary = " The conversation is long, so the next turn will summarise it first." * stepper.conversation_is_long()
    return f"{context.as_text(request)}\n\n{total}{summary}"
