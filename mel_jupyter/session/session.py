"""The runs of one kernel: starting them, finding them again, and making a cell wait for them."""

import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from mel_jupyter.engine import events as e
from mel_jupyter.engine.fold import fold
from mel_jupyter.engine.log import scrubbed
from mel_jupyter.engine.state import RunState
from mel_jupyter.errors import MelError
from mel_jupyter.kernel.main_thread import on_sigint
from mel_jupyter.kernel.tap import tap
from mel_jupyter.models.connect import default_spec, warm
from mel_jupyter.options import Options, suggestion, typed_path
from mel_jupyter.session import turns
from mel_jupyter.session.agents import Instructions
from mel_jupyter.session.assembly import Assembly
from mel_jupyter.session.buttons import Buttons
from mel_jupyter.session.conversation import Conversation
from mel_jupyter.session.driver import Driver, Work
from mel_jupyter.session.handle import Run
from mel_jupyter.session.host import Cell
from mel_jupyter.session.kit import Kit
from mel_jupyter.session.registry import Registry
from mel_jupyter.session.revert import can_revert, revert
from mel_jupyter.settings import Settings, load_settings
from mel_jupyter.store.runs import new_run_id
from mel_jupyter.view.card import owns_comm
from mel_jupyter.view.highlight import highlighted
from mel_jupyter.view.markdown import markdown


class Session:
    def __init__(self, shell: InteractiveShell) -> None:
        self.kit = Kit(shell)
        self.runs = Registry(self.kit, self)
        self.conversation = Conversation()
        self._latest: Driver | None = None
        self._taps = ExitStack()
        shell.events.register("pre_run_cell", self._before_cell)
        shell.events.register("post_run_cell", lambda result: self._taps.close())

    def start(self, prompt: str, options: Options, *, schedule: str | None = None, cell: Cell | None = None) -> Run:
        """On the main thread. A scheduled run has no card, no conversation and nobody to ask."""
        kit, cell = self.kit, cell or Cell.current(self.kit.shell)
        self.check(prompt, options)
        settings = kit.settings()
        attached = [self._attachment(name, settings) for name in options.with_]
        scene = kit.namespace.scene(settings.share)
        driver, history = self._open(prompt, options, cell, settings, schedule)
        handle = Run(driver)
        if options.out:
            kit.shell.user_ns[options.out] = handle
        work = partial(turns.request, history=history, text=prompt, scene=scene, attached=attached)
        if not options.background:
            self._complete(driver, work, None if schedule else cell)
            return handle
        if not schedule:
            self._tap_until_cell_ends(cell)
            driver.show(cell)
        driver.launch(work)
        return handle

    def resume(self, driver: Driver, *, auto: bool) -> None:
        if driver.busy or driver.state.active:
            raise MelError(f"Run {driver.state.id} is still going. `%mel show {driver.state.id}` shows it.")
        self.conversation.take_up(driver.state)
        self._latest = driver
        driver.policy.auto |= auto or self.kit.auto
        driver.close_views()
        if driver.state.status == "completed":
            self.show(driver)
        else:
            self._complete(driver, driver.resumption(), Cell.current(self.kit.shell))

    def show(self, driver: Driver) -> None:
        driver.show(Cell.current(self.kit.shell))
        if not driver.busy:
            self.kit.on_loop(driver.settle)

    def perform(self, driver: Driver, work: Work) -> object:
        """Do a piece of work that is no turn, such as an undo, while the cell waits."""
        if driver.busy or driver.state.active:
            raise MelError(f"Run {driver.state.id} is still going. Stop it, or wait for it, first.")
        return self._block(driver, partial(driver.launch, work, as_turn=False))

    def last_run(self) -> Run | None:
        if self._latest:
            return Run(self._latest)
        return next((Run(self.runs.driver(state.id)) for state in self.runs.latest()), None)

    def history(self, state: RunState) -> Sequence[RunState]:
        found = (self.runs.state(turn.run, turn.events) for turn in state.started.history)
        return [earlier for earlier in found if earlier]

    def buttons(self, driver: Driver) -> Buttons:
        return Buttons(driver, self.history, self._starting_over)

    def _starting_over(self, driver: Driver) -> Work:
        started = driver.state.started
        # A journal may narrow what a run can do. It cannot make one autonomous.
        stored = Options(model=started.model, ask=started.mode == "ask", plan=started.mode == "plan", as_=started.agent)
        stored = replace(stored, max_steps=started.max_steps, budget=started.budget)
        options, cell = driver.origin or (stored, Cell(in_kernel=True))
        again = replace(options, fresh=True, background=True)
        # As a new execution of the same cell, so that it takes the old turn's place.
        cell = replace(cell, execution=new_run_id(), announces_end=False)
        start = partial(self.start, started.prompt, again, cell=cell)

        async def start_over(parts: Assembly) -> None:
            # The model is not told of the old turn, and would convert a converted column again.
            if can_revert(driver.state, "undo"):
                await revert(parts, "undo")
            await parts.lane.call(start)

        return start_over

    def check(self, prompt: str, options: Options) -> None:
        if threading.current_thread() is not threading.main_thread():
            raise MelError("Start the agent from a cell, not from a thread. For runs side by side, use --background.")
        if not prompt.strip():
            raise MelError("There is no request. Write it after `%agent`, or on the lines below `%%agent`.")
        if options.background and not self.kit.main.can_background:
            raise MelError("--background needs a Jupyter kernel. Leave it out here.")
        if options.as_:
            Instructions(self.kit.workspace().root).agent(options.as_)

    def _attachment(self, name: str, settings: Settings) -> str | Path:
        with suppress(KeyError):
            return f"Attached variable {name}:\n{self.kit.namespace.describe(name, settings.share)}"
        if (path := typed_path(name)).exists():
            return path
        names = sorted(self.kit.namespace.names())[:20]
        raise MelError(f"--with {name}: no variable or file has that name. {suggestion(name, names) if names else ''}")

    def _open(
        self, prompt: str, options: Options, cell: Cell, settings: Settings, schedule: str | None
    ) -> tuple[Driver, Sequence[RunState]]:
        """Begin a run's journal, and give it its place in the conversation."""
        kit, store, run = self.kit, self.kit.store(), new_run_id()
        notice = store.prepare(settings)
        history = self.runs.since_summary([] if schedule else self.conversation.add(run, cell, new=options.new))
        notebook = kit.workspace().notebook
        headless = cell.in_kernel and not cell.allows_stdin
        started = e.Started(
            id=run,
            prompt=prompt,
            history=tuple(e.Turn(run=state.id, events=state.structural_events) for state in history),
            mode="ask" if options.ask else "plan" if options.plan else "act",
            auto=options.auto or (not schedule and (kit.auto or (options.auto_headless and headless))),
            model=options.model,
            agent=options.as_,
            max_steps=options.max_steps,
            budget=options.budget,
            kernel=kit.id,
            cwd=str(Path.cwd()),
            notebook=str(notebook) if notebook else None,
            schedule=schedule,
        )
        redact = kit.redactor()
        first, line = scrubbed(started, redact)
        journal = store.journal(run, settings.event_cap)
        journal.claim()
        journal.append(first, line)
        driver = self.runs.add(Driver(kit, self, store, journal, fold([first]), redact))
        driver.policy.auto, driver.fresh, driver.origin = started.auto, options.fresh, (options, cell)
        if notice:
            driver.log.emit(e.Noticed(text=notice))
        if not schedule:
            self._latest = driver
        return driver, history

    def _complete(self, driver: Driver, work: Work, cell: Cell | None) -> None:
        """A run that does not complete ends its cell in an error, so that Run All stops there."""
        self._block(driver, partial(driver.launch, work), cell)
        ended = driver.state.ended
        if ended is None or ended.status == "completed":
            return
        in_ipython = type(self.kit.shell) is not InteractiveShell
        resume = "`%mel resume`" if in_ipython else "`mel-jupyter resume` (`%mel resume` in a notebook)"
        if ended.cause == "gate":
            raise MelError(f"{ended.message} Use --auto to act without asking, or {resume} where you can answer.")
        has_work = any(step.reply for step in driver.state.steps) or ended.status != "failed"
        raise MelError(f"{ended.message} Continue with {resume}." if has_work else ended.message)

    def _block(self, driver: Driver, launch: Callable[[], Future[object]], show_in: Cell | None = None) -> object:
        # An Interrupt at any point becomes a Stop, so that no run is left without an end.
        interrupts: list[None] = []
        # The tap comes before the card, as a page says hello as soon as that exists.
        with on_sigint(lambda: interrupts.append(None)), tap(self.kit.shell, owns_comm) as clicks_arrive:
            if show_in:
                driver.show(show_in)
            attendant = driver.attendant
            attendant.blocking, attendant.clicks_arrive = True, clicks_arrive
            try:
                done = launch()
                while True:
                    if interrupts:
                        driver.stop()
                    try:
                        driver.lane.serve(done)
                        return done.result()
                    except KeyboardInterrupt:
                        interrupts.append(None)
            finally:
                attendant.blocking, attendant.clicks_arrive = False, True

    def _before_cell(self, info: object) -> None:
        cell = Cell.current(self.kit.shell)
        if cell.id:
            self.runs.clear_cell(cell)
        if self.runs.any_busy():
            self._tap_until_cell_ends(cell)

    def _tap_until_cell_ends(self, cell: Cell) -> None:
        """So that a background run's buttons work while this cell runs."""
        if cell.announces_end:
            self._taps.enter_context(tap(self.kit.shell, owns_comm))


def current_session(*, script: bool = True) -> Session:
    """Outside IPython, a script's agent works on the script's own globals."""
    if not InteractiveShell.initialized():
        config = Config({"HistoryManager": {"enabled": False}})
        InteractiveShell.instance(config=config, user_module=sys.modules["__main__"] if script else None)
    return _session_of(InteractiveShell.instance())


_session_of = cache(Session)


def warm_up() -> None:
    markdown("x")
    highlighted("x", "python")
    if spec := default_spec(load_settings()):
        warm(spec)
