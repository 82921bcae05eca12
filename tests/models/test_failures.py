import socket

import pytest

from mel_jupyter.engine.model import ModelError
from tests.support.server import KEY, dropped, failure, raw_stream, reply, stalled


def failing(ask):
    with pytest.raises(ModelError) as raised:
        ask()
    assert "\n" not in str(raised.value)
    return raised.value


def test_a_wrong_key_is_fatal_and_names_the_setting(server, env, connect_to):
    error = failing(connect_to(env | {"MEL_API_KEY": "sk-wrong-key"}))
    assert error.kind == "fatal"
    assert "refused the key. Check MEL_API_KEY" in str(error)
    assert len(server.take_rejections()) == 1


@pytest.mark.parametrize("status", [429, 500, 503, 529])
def test_a_busy_server_gets_one_attempt_and_its_wait_is_passed_on(server, env, connect_to, status):
    server.script(failure(status, "Busy.\nCome back.", retry_after=7))
    error = failing(connect_to(env))
    assert (error.kind, error.retry_after, len(server.requests)) == ("passing", 7, 1)
    assert "Busy. Come back." in str(error)


def test_an_unknown_model_is_fatal(server, env, connect_to):
    server.script(failure(404, "No such model."))
    error = failing(connect_to(env))
    assert error.kind == "fatal"
    assert "has no model" in str(error)


@pytest.mark.parametrize(
    ("dialect", "refusal"),
    [
        ("openai", failure(429, "You exceeded your current quota.", code="insufficient_quota")),
        ("anthropic", failure(400, "Your credit balance is too low to access the Anthropic API.")),
    ],
)
def test_no_quota_is_fatal(server, env, connect_to, refusal):
    server.script(refusal)
    error = failing(connect_to(env))
    assert error.kind == "fatal"
    assert "Add credit" in str(error)


def test_an_overflow_is_told_apart(server, env, connect_to):
    server.window = 10
    assert failing(connect_to(env)).kind == "too_long"


@pytest.mark.parametrize(
    "refusal",
    [
        failure(400, "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it"),
        failure(400, "The decoder prompt (length 9000) is longer than the maximum model length of 8192."),
        failure(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 41000."),
        raw_stream("<html>Request Entity Too Large</html>", 413),
    ],
)
def test_other_servers_words_for_an_overflow_are_known(server, connect_to, refusal):
    server.script(refusal)
    assert failing(connect_to(server.env())).kind == "too_long"


def test_a_dropped_stream_is_passing(server, env, connect_to):
    server.script(dropped(), reply("Whole."))
    ask = connect_to(env)
    assert failing(ask).kind == "passing"
    assert ask().text == "Whole."


def test_a_stalled_stream_is_passing(server, env, connect_to):
    server.script(stalled())
    error = failing(connect_to(env, stall_seconds=0.3))
    assert error.kind == "passing"
    assert "sent nothing for 0.3 s" in str(error)


@pytest.mark.parametrize("body", ["", "data: {broken\n\n", "<html>Sign in</html>", "data: [1]\n\n"])
def test_a_stream_of_nonsense_is_an_error_in_one_line(server, env, connect_to, body):
    server.script(raw_stream(body))
    assert failing(connect_to(env)).kind in ("passing", "fatal")


def test_a_server_that_never_answered_is_fatal_at_once(env, connect_to):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        error = failing(connect_to(env | {"MEL_BASE_URL": f"http://127.0.0.1:{unheard.getsockname()[1]}"}))
    assert error.kind == "fatal"
    assert "Cannot reach 127.0.0.1" in str(error)


def test_a_server_that_goes_away_later_is_waited_for(server, connect_to):
    server.script(reply("Hi."))
    connect_to(server.env())()
    server.close()
    next_run = connect_to(server.env())
    with socket.socket() as keeps_the_port:
        keeps_the_port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keeps_the_port.bind(("127.0.0.1", int(server.url.rpartition(":")[2])))
        assert [failing(next_run).kind for _ in range(2)] == ["passing", "passing"]


def test_a_key_that_the_server_echoes_is_not_shown(server, connect_to):
    server.script(failure(401, f"Bad key {KEY}"))
    assert KEY not in str(failing(connect_to(server.env())))
