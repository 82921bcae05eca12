"""The agent's loop. It decides each move from the run's state alone, so a resumed run takes the same path."""

from collections.abc import Sequence

from mel_jupyter.engine import events as e
from mel_jupyter.engine import prompts
from mel_jupyter.engine.compaction import Window
from mel_jupyter.engine.dispatch import Dispatcher
from mel_jupyter.engine.guard import FUTILE_ROUNDS_ALLOWED
from mel_jupyter.engine.log import Log, Pause
from mel_jupyter.engine.model import Model, ModelError
from mel_jupyter.engine.rig import Rig
from mel_jupyter.engine.state import RunState, Step
from mel_jupyter.engine.stepper import Stepper
from mel_jupyter.engine.tool import Tool


class Loop:
    def __init__(
        self,
        log: Log,
        rig: Rig,
        model: Model,
        tools: Sequence[Tool],
        *,
        instructions: Sequence[str] = (),
        history: Sequence[RunState] = (),
        asks_user: bool = True,
    ) -> None:
        self._log = log
        self._rig = rig
        files_seen = {path: stamp for run in history for path, stamp in run.files_seen.items()}
        self.dispatcher = Dispatcher(log, rig, tools, asks_user=asks_user, files_seen=files_seen)
        log.emit(
            e.Connected(
                model=model.profile.label,
                window=model.profile.window,
                takes_images=model.profile.takes_images,
                system=prompts.system_prompt(model.profile.instructions, *instructions),
                tools=self.dispatcher.specs,
            )
        )
        assert log.state.connected is not None
        self._window = Window(log.state.connected)
        self.stepper = Stepper(log, rig, model, self._window, history)
        self._resize_results()

    async def run(self) -> None:
        """Returns when the turn is complete. Raises `Pause` or `MelError` when it cannot go on."""
        state, guard = self._log.state, self.dispatcher.guard
        taken = 0
        while True:
            if step := await self.finish_round():
                if not step.calls and not state.inbox and not self._needs_more(step):
                    return
                if taken:
                    guard.finished(step)
            if any(message.said.kind == "steering" for message in state.inbox):
                guard.user_spoke()
            if guard.futile_rounds >= FUTILE_ROUNDS_ALLOWED:
                raise Pause("stuck", f"Paused: the model is stuck, with no progress in {guard.futile_rounds} rounds.")
            if taken >= self._rig.max_steps:
                raise Pause("steps", f"Paused at the limit of {taken} steps.")
            self._log.checkpoint()
            await self.stepper.step()
            self._resize_results()
            taken += 1

    async def finish_round(self) -> Step | None:
        """Carry out the open calls of this turn's last reply, and return its step."""
        state = self._log.state
        if len(state.steps) <= state.turn_start or not state.steps[-1].reply:
            return None
        await self.dispatcher.finish(step := state.steps[-1])
        return step

    def _needs_more(self, step: Step) -> bool:
        """A reply with no calls ends the turn, unless it gets a word that sends the model back to work."""
        state = self._log.state
        assert step.reply is not None
        if step.reply.finish == "refusal":
            # The note lets a resumed run ask again instead of meeting the same reply.
            self._log.emit(e.Said(kind="note", text="Your last reply was a refusal."))
            raise ModelError("The model declined this request. Reword it, or choose another model with -m.")
        if not step.text.strip():
            self._log.emit(e.Said(kind="note", text=prompts.EMPTY_REPLY))
        elif step.reply.finish == "length":
            self._log.emit(e.Said(kind="note", text=prompts.CUT_OFF_REPLY))
        elif any(task.is_open for task in state.tasks) and not state.reminded and state.started.mode != "ask":
            self._log.emit(e.Said(kind="reminder", text=prompts.REMINDER))
        return bool(state.inbox)

    def _resize_results(self) -> None:
        self.dispatcher.result_bytes = self._window.result_bytes(self._log.state.compaction)
