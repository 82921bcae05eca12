"""Whatever is typed after `%mel`, or found in a workspace's agent files, is understood or refused in one line."""

from contextlib import suppress

from hypothesis import example, given
from hypothesis import strategies as st

from mel_jupyter.session.agents import Instructions
from mel_jupyter.session.commands import completions

NAMES = completions("%mel ")
WORDS = ["--last", "--keep", "--auto", "--step", "-o", "revoke", "remove", "-1", "0", "x", "x=", "=", '"', "--", "\0"]
WORDS += ["max_steps=-1", "_env_file=x", "out.py", "~no-such-user/x.py", "."]
FRONT = ["tools", "model", "description", ": ", "- ", "[", "]", "{", "&a ", "*a", "!!set ", "\n", "---", "1", "x", "\0"]


def test_any_command_line_is_carried_out_or_refused_clearly(notebook, server):
    kernel = notebook()
    server.script("Done.")
    kernel.run("%agent go")
    kernel.run(
        "def attempt(line):\n    try: get_ipython().run_line_magic('mel', line)\n    except mel_jupyter.MelError: pass"
    )

    @given(st.lists(st.sampled_from(WORDS), max_size=3).map(" ".join))
    @example("-o ~no-such-user/x.py")
    @example("~no-such-user/x.py")
    @example("-o \0.py")
    @example("_env_file=x")
    def check(words):
        # These would call the model or delete the run.
        lines = [f"{name} {words}" for name in NAMES if name not in ("doctor", "compact", "clean")]
        assert kernel.run(f"for line in {lines!r}: attempt(line)").error == ""

    check()


@given(st.sampled_from(["", *NAMES]), st.lists(st.sampled_from([*WORDS, ""]), max_size=2), st.sampled_from(" \t"))
def test_any_command_line_can_be_completed(name, words, gap):
    assert all(completions(gap.join(["%mel", name, *words])) or ())


@given(st.lists(st.sampled_from(FRONT)).map("".join))
@example("[" * 5000)
@example("model: !!timestamp x")
@example("tools: !!bool x")
def test_any_front_matter_defines_an_agent_or_is_named_as_a_problem(work, front):
    with suppress(FileExistsError):
        (work / "agents").mkdir()
    (work / "agents/a.md").write_text(f"---\n{front}\n---\nBody")
    files = Instructions(work)
    assert len(files.agents) + len(files.problems) == 1
