"""`inspect_variable`: a look at one variable, which evaluates nothing."""

import difflib

from pydantic import BaseModel

from mel_jupyter.engine.actions import Outcome, Proposal
from mel_jupyter.engine.tool import Action, CallContext, Tool, ToolError, Write, typed_tool
from mel_jupyter.kernel.describe import listing
from mel_jupyter.kernel.main_thread import Lane
from mel_jupyter.kernel.namespace import Namespace
from mel_jupyter.settings import Settings


class Arguments(BaseModel):
    name: str


def inspect_tool(namespace: Namespace, lane: Lane, settings: Settings) -> Tool:
    def look(name: str) -> str:
        try:
            return namespace.describe(name, settings.share)
        except KeyError:
            names = difflib.get_close_matches(name, namespace.names()) or sorted(namespace.names())
            known = f"There are: {listing(names, len(names), 300)}." if names else "There are none yet."
            raise ToolError(f"No variable is named {name}. {known}") from None

    async def prepare(arguments: Arguments, _: CallContext) -> Action:
        name = arguments.name.strip()
        if not name.isidentifier():
            raise ToolError("Give the plain name of a variable. For an expression, use run_python.")

        async def apply(_: Write) -> Outcome:
            return Outcome(output=await lane.call(lambda: look(name)))

        return Action(Proposal(effect="read", title=f"Inspect {name}"), apply)

    return typed_tool("inspect_variable", "Describe a kernel variable, by name.", Arguments, prepare)
