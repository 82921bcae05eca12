"""The tools that work on the workspace. Every request carries these descriptions, so they are short."""

import asyncio
from collections.abc import Callable
from functools import partial

from mel_jupyter.engine.blobs import Blobs
from mel_jupyter.engine.tool import Action, Arguments, CallContext, Tool, typed_tool
from mel_jupyter.settings import Settings
from mel_jupyter.store.workspace import Workspace
from mel_jupyter.tools.commands import Command, prepare_command
from mel_jupyter.tools.editing import Content, Edit, prepare_edit, prepare_write
from mel_jupyter.tools.listing import Listing, prepare_listing
from mel_jupyter.tools.notebook_editing import CellEdit, prepare_cell_edit
from mel_jupyter.tools.open_notebook import OpenNotebook
from mel_jupyter.tools.places import Places
from mel_jupyter.tools.reading import Read, prepare_read
from mel_jupyter.tools.searching import Grep, prepare_search


def workspace_tools(workspace: Workspace, blobs: Blobs, settings: Settings) -> list[Tool]:
    places, notebook = Places(workspace.root, blobs), OpenNotebook(workspace.notebook)
    return [
        _tool(
            "read_file",
            "Read a text file, notebook or image. offset and limit are lines, from 1.",
            Read,
            partial(prepare_read, places),
        ),
        _tool("grep", "Search files for a regular expression.", Grep, partial(prepare_search, places)),
        _tool("list_dir", "List a folder.", Listing, partial(prepare_listing, places)),
        _tool(
            "edit_file",
            "Replace exact text in a file. old must occur once, unless replace_all.",
            Edit,
            partial(prepare_edit, places, notebook),
        ),
        _tool("write_file", "Create or overwrite a text file.", Content, partial(prepare_write, places, notebook)),
        _tool(
            "edit_notebook",
            "Change a cell of an .ipynb file. cell is an id or an index from 0; insert goes before it.",
            CellEdit,
            partial(prepare_cell_edit, places, notebook),
        ),
        _tool(
            "run_command",
            "Run a bash command, with no stdin. timeout is in seconds.",
            Command,
            partial(prepare_command, workspace.root, settings.command_timeout),
        ),
    ]


def _tool(
    name: str, description: str, arguments: type[Arguments], prepare: Callable[[Arguments, CallContext], Action]
) -> Tool:
    """Preparing reads the disk, so it is done off the loop."""
    return typed_tool(name, description, arguments, lambda *given: asyncio.to_thread(prepare, *given))
