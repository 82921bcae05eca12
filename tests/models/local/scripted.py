"""A job for the harness, with scripted completions and scripted tool results."""

import asyncio
import json

from mel_jupyter.engine import prompts, tasks
from mel_jupyter.engine.messages import Request, ToolResult, ToolSpec, UserMessage
from mel_jupyter.models.local.client import Completion
from mel_jupyter.models.local.harness import Harness

SCENE = "<notebook>\nVariables in the kernel:\ndf: DataFrame, 3 rows × 1 columns (fare float64)\n</notebook>"
TWO_STEPS = "Drop the gaps in df, then report the mean."
PLAN = "do: Drop the gaps in df\ntell: report the mean."
CHANGED = "[rebound df: 3 → 2 rows]"
EFFECTS = {"run_python": "python", "edit_file": "write", "write_file": "write"}


def python(code):
    return f"```python\n{code}\n```"


class Job:
    def __init__(self, request, *script, mode="act", tools=()):
        self.script, self.asks, self.statuses = list(script), [], []
        self.harness = Harness(self._complete, "scripted", 8192)
        own = (ToolSpec(name=name, description="", parameters={}) for name in sorted(self.harness.profile.tools))
        self.tools, self.prompt = (*own, *tools), request
        scenes = filter(None, [SCENE, prompts.with_mode("", mode)])
        self.messages = [*(UserMessage(text, "scene") for text in scenes), UserMessage(request)]

    async def _complete(self, ask, on_text):
        self.asks.append(ask)
        next_up = self.script.pop(0)
        completion = next_up if isinstance(next_up, Completion) else Completion(next_up)
        on_text(completion.text)
        return completion

    def reply(self):
        self.streamed = []
        request = Request(self.harness.profile.instructions, self.tools, tuple(self.messages), self.prompt)
        reply = asyncio.run(self.harness.reply(request, lambda channel, text: self.streamed.append((channel, text))))
        self.messages.append(reply)
        return reply

    def run(self, *results):
        """Answer each call with the next result, a text or a status and a text, until a reply has no call."""
        results = list(results)
        while (reply := self.reply()).calls:
            for call in reply.calls:
                if call.name == tasks.TOOL_NAME:
                    self.statuses = [task["status"] for task in json.loads(call.arguments)["tasks"]]
                result = "Saved." if call.name == tasks.TOOL_NAME else results.pop(0)
                status, text = result if isinstance(result, tuple) else ("ok", result)
                self.messages.append(ToolResult(call, text, status, EFFECTS.get(call.name, "read")))
        assert not results and not self.script
        return reply.text

    def answer(self, reply, text):
        self.messages.append(ToolResult(reply.calls[0], text, "ok", "read"))

    def answer_plan(self, status, text):
        (call,) = self.reply().calls
        assert call.name == tasks.TOOL_NAME
        self.messages.append(ToolResult(call, text, status))
