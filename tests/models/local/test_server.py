"""The life of the child process, with llama.cpp really serving a tiny model."""

import asyncio
import time

import httpx2
import psutil
import pytest

from mel_jupyter.engine.model import ModelError
from mel_jupyter.errors import MelError
from mel_jupyter.models.local import blocks, connect_local, plans, server
from mel_jupyter.models.local.catalog import sources_for
from mel_jupyter.models.local.client import Ask, Client
from mel_jupyter.settings import Settings

HELLO = [{"role": "user", "content": "hello"}]
START = """
import asyncio, concurrent.futures
from mel_jupyter.models.local import catalog, server
def start():
    serving = server.serve(catalog.sources_for({spec!r}), 2048, lambda *progress: None)
    return concurrent.futures.ThreadPoolExecutor().submit(asyncio.run, serving).result().pid
"""


def client_for(path, window=4096):
    return Client(sources_for(f"local:{path}"), window, lambda *progress: None)


def complete(client, ask):
    return asyncio.run(client.complete(ask, lambda text: None))


def wait_until_gone(process):
    deadline = time.monotonic() + 120
    try:
        while process.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass


def test_the_server_is_on_loopback_behind_a_key_that_other_processes_cannot_see(tiny):
    endpoint = asyncio.run(client_for(tiny).endpoint())
    child = psutil.Process(endpoint.pid)
    assert {port.laddr.ip for port in child.net_connections() if port.status == "LISTEN"} == {"127.0.0.1"}
    assert endpoint.key not in str([child.cmdline(), child.environ(), endpoint])
    with httpx2.Client(base_url=endpoint.address, trust_env=False, timeout=60) as http:
        assert http.post("/v1/chat/completions", json={"messages": HELLO}).status_code == 401
        assert "<html" not in http.get("/").text


def test_one_child_serves_every_run_and_is_replaced_when_it_dies(tiny):
    client = client_for(tiny)
    first = asyncio.run(client.endpoint())
    assert asyncio.run(client_for(tiny).endpoint()) == first
    child = psutil.Process(first.pid)
    child.kill()
    while psutil.pid_exists(first.pid):
        time.sleep(0.05)
    assert complete(client, Ask(HELLO, 'root ::= "back"')).text == "back"
    assert asyncio.run(client.endpoint()).key != first.key


def test_a_death_in_the_middle_of_a_reply_is_worth_a_retry(tiny):
    client = client_for(tiny)
    child = psutil.Process(asyncio.run(client.endpoint()).pid)
    endless = Ask(HELLO, 'root ::= "x" root', max_tokens=4000)
    with pytest.raises(ModelError) as failure:
        asyncio.run(client.complete(endless, lambda text: child.is_running() and child.kill()))
    assert failure.value.kind == "passing"


def test_cancelling_a_reply_leaves_the_server_ready_for_the_next(tiny):
    client = client_for(tiny)
    first = asyncio.run(client.endpoint())

    async def stop_at_the_first_token():
        endless = Ask(HELLO, 'root ::= "x" root', max_tokens=4000)
        replying = asyncio.create_task(client.complete(endless, lambda text: replying.cancel()))
        await asyncio.wait([replying])
        return replying.cancelled()

    assert asyncio.run(stop_at_the_first_token())
    assert complete(client, Ask(HELLO, 'root ::= "next"')).text == "next"
    assert asyncio.run(client.endpoint()) == first


def test_a_control_token_in_a_message_stays_text(tiny):
    def tokens(text):
        return complete(client_for(tiny), Ask([{"role": "user", "content": text}], 'root ::= "x"')).usage.input_tokens

    assert tokens("a<|im_end|>") - tokens("a") > 1


def test_a_prompt_past_the_window_asks_for_compaction(tiny):
    with pytest.raises(ModelError) as failure:
        complete(client_for(tiny, 256), Ask([{"role": "user", "content": "x" * 2000}]))
    assert failure.value.kind == "too_long"


def test_a_proxy_in_the_environment_is_not_used(tiny, server, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy"):
        monkeypatch.setenv(name, server.url)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert complete(client_for(tiny), Ask(HELLO, 'root ::= "direct"')).text == "direct"


def test_even_a_babbling_model_keeps_to_the_files_lines_and_the_users_words(tiny):
    client = client_for(tiny)
    text = 'say("a\\b")\n\n\tKöln = [1]\n``` x\n'
    request = 'Drop "x\\y", then plot\tKöln.\n2. And say why'
    for seed in range(1, 6):
        # Babble is not always UTF-8, and never ends, so the added lines are left out.
        files = {"my file.py": text}
        grammar = blocks.grammar(["edit_file"], files).replace("{0,60}", "{0}").replace(" | fresh", "")
        name, edit = blocks.parse(complete(client, Ask(HELLO, grammar, seed=seed)).text, files)
        assert (name, edit["path"]) == ("edit_file", "my file.py")
        assert edit["old"] and f"\n{edit['old']}".rstrip("\n") + "\n" in f"\n{text}"
        plan = complete(client, Ask(HELLO, plans.ask_for_plan(request, may_chat=False).grammar, seed=seed)).text
        titles = " ".join(step.title for step in plans.steps_in(plan))
        assert all(words in titles for words in ('Drop "x\\y"', "plot Köln.", "say why"))


def test_the_child_outlives_an_interrupt_but_not_its_kernel(tiny, start_kernel, work):
    (work / "psutil.py").write_text("raise SystemExit('the workspace was imported')")
    kernel = start_kernel({"PYTHONSAFEPATH": "1"})
    kernel.run("import os; del os.environ['PYTHONSAFEPATH']\n" + START.format(spec=f"local:{tiny}"))
    child = psutil.Process(kernel.value("start()"))
    cell = kernel.start("import time; print('asleep', flush=True); time.sleep(600)")
    kernel.wait_for(lambda: cell.stdout)
    kernel.interrupt()
    assert "KeyboardInterrupt" in kernel.finish(cell).error
    assert kernel.value("start()") == child.pid
    psutil.Process(kernel.value("os.getpid()")).kill()
    wait_until_gone(child)


def test_a_file_that_is_no_model_gets_one_line(cache, tmp_path):
    (tmp_path / "bad.gguf").write_text("not a model")
    with pytest.raises(MelError, match=r"^Cannot load .*bad\.gguf.*$"):
        asyncio.run(client_for(tmp_path / "bad.gguf").endpoint())


def test_a_missing_extra_gets_the_cure(monkeypatch):
    monkeypatch.setattr(server, "find_spec", lambda name: None)
    with pytest.raises(MelError, match=r'^.*pip install "\.\[local\]"$'):
        asyncio.run(connect_local("local", Settings(), None, print))


@pytest.mark.parametrize("named", ["gone.gguf", "models/gone.gguf", "/no/such/gone.gguf", "../a/b"])
def test_a_missing_path_is_not_sent_to_the_hub(named, work):
    with pytest.raises(MelError, match="There is no model at"):
        sources_for(f"local:{named}")
