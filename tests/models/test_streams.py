"""Streams as real servers send them."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mel_jupyter.engine.model import ModelError
from tests.support.server import raw_call, raw_stream, reply

DATA = Path(__file__).parents[3] / "shared" / "data"
CAPTURED = sorted(DATA.glob("*-streams/*.sse"))


def chat_stream(*deltas, finish="tool_calls"):
    choices = [{"delta": delta} for delta in deltas] + ([{"finish_reason": finish}] if finish else [])
    return raw_stream("".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices))


def piece(arguments, name=None, **place):
    return {"tool_calls": [{**place, "function": {"name": name, "arguments": arguments}}]}


def plainly_read(text):
    """A captured stream's text and arguments, by the simplest reading of its events."""
    said, arguments = "", ""
    for line in text.splitlines():
        event = json.loads(line.removeprefix("data:")) if line.startswith("data: {") else {}
        deltas = [choice["delta"] for choice in event.get("choices", ()) if choice["index"] == 0]
        for delta in [*deltas, event.get("delta", {})]:
            said += delta.get("content") or delta.get("refusal") or delta.get("text") or ""
            said += delta.get("stop_details", {}).get("explanation", "")
            arguments += delta.get("partial_json", "")
            arguments += "".join(call["function"].get("arguments", "") for call in delta.get("tool_calls", ()))
    return said, arguments


@pytest.mark.parametrize("path", CAPTURED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_captured_stream_parses(server, connect_to, path):
    text, broken = path.read_text(), "http500" in path.name
    server.script(raw_stream(text, 500 if broken else 200))
    ask = connect_to(server.env("anthropic" if "anthropic" in path.parent.name else "openai-chat"))
    if broken:
        with pytest.raises(ModelError, match="Failed to parse tool call arguments"):
            ask()
        return
    parsed, (said, arguments) = ask(), plainly_read(text)
    assert parsed.text.strip() == said.strip()
    assert "".join(call.arguments for call in parsed.calls) == arguments
    assert (parsed.finish == "length") == ('"length"' in text or '"max_tokens"' in text)
    assert (parsed.finish == "refusal") == ('"refusal":"' in text or '"stop_reason":"refusal"' in text)
    assert parsed.usage.input_tokens > 0


@pytest.mark.parametrize(
    "places",
    [
        [{"index": 0, "id": "a"}, {"index": 0, "id": "b"}],
        [{"id": "a"}, {"id": "b"}],
        [{"index": 0}, {"index": 1}],
        [{"index": 0, "id": "a"}, {"index": 0, "id": "a"}],
        [{"index": 0, "id": ""}, {"index": 0, "id": ""}],
        [{}, {}],
    ],
    ids=str,
)
@pytest.mark.parametrize("manner", ["whole", "in pieces", "name repeated"])
def test_two_calls_stay_two_whatever_their_index_and_id(server, connect_to, places, manner):
    deltas, wanted = [], ['{"path": "{a}{b}"}', '{"path": "c"}']
    for place, arguments in zip(places, wanted, strict=True):
        first, *rest = [arguments] if manner == "whole" else ["", *arguments]
        index = {key: value for key, value in place.items() if key == "index"}
        later = {"name": "read_file", **place} if manner == "name repeated" else index
        deltas += [piece(first, "read_file", **place), *(piece(text, **later) for text in rest)]
    server.script(chat_stream(*deltas))
    calls = connect_to(server.env())().calls
    assert [(call.name, call.arguments) for call in calls] == [("read_file", text) for text in wanted]
    assert len({call.id for call in calls} - {""}) == 2


def test_calls_whose_pieces_are_interleaved_stay_apart(server, connect_to):
    starts = [piece('{"n":', "read_file", index=index, id=f"c{index}") for index in (0, 1)]
    server.script(
        chat_stream(*starts, piece("0", index=0), piece("1", index=1), piece("}", index=0), piece("}", index=1))
    )
    assert [call.arguments for call in connect_to(server.env())().calls] == ['{"n":0}', '{"n":1}']


def test_arguments_sent_as_an_object_are_taken(server, connect_to):
    server.script(chat_stream(piece({"path": "a"}, "read_file", index=0, id="a")))
    assert connect_to(server.env())().calls[0].arguments == '{"path": "a"}'


def test_thinking_in_tags_is_kept_out_of_the_answer(server, connect_to):
    server.script(reply("<think>Easy.</think>Four.", pieces=12))
    parsed = connect_to(server.env())()
    assert (parsed.thinking, parsed.text) == ("Easy.", "Four.")


def test_however_a_reply_is_cut_into_pieces_it_arrives_whole(server, connect_to):
    ask, texts = connect_to(server.env()), st.text('ab {}"\\\né😀', min_size=1).map("x{}".format)

    @given(texts, texts, st.lists(texts.map(lambda text: json.dumps({"path": text})), max_size=3), st.integers(1, 40))
    def check(text, thinking, calls, pieces):
        server.script(reply(text, *(raw_call("read_file", made) for made in calls), thinking=thinking, pieces=pieces))
        ask.fragments.clear()
        parsed = ask()
        assert (parsed.text, parsed.thinking, [call.arguments for call in parsed.calls]) == (text, thinking, calls)
        assert (ask.streamed("text"), ask.streamed("thinking")) == (text, thinking)

    check()


def test_a_stream_that_closes_cleanly_without_its_finish_is_passing(server, env, connect_to, dialect):
    response = {"id": "r", "created_at": 1, "model": "m", "output": [], "status": "in_progress"}
    message = {"id": "m", "model": "m", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
    event = {
        "openai-chat": {"choices": [{"delta": {"content": "Half"}}]},
        "openai": {"type": "response.created", "response": response},
        "anthropic": {"type": "message_start", "message": message},
        "google": {"candidates": [{"content": {"role": "model", "parts": [{"text": "Half"}]}}]},
    }[dialect]
    name = f"event: {event['type']}\n" if "type" in event else ""
    server.script(raw_stream(f"{name}data: {json.dumps(event)}\n\n"))
    with pytest.raises(ModelError) as raised:
        connect_to(env)()
    assert raised.value.kind == "passing"


def test_an_error_inside_a_stream_is_passing(server, connect_to):
    server.script(
        raw_stream(chat_stream({"content": "Half"}, finish=None).body + b'data: {"error": {"message": "Gone"}}\n\n')
    )
    with pytest.raises(ModelError, match="Gone") as raised:
        connect_to(server.env())()
    assert raised.value.kind == "passing"


def named_stream(*events):
    return raw_stream("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events))


def test_a_paused_turn_is_carried_on_and_not_taken_for_the_answer(server, connect_to):
    message = {"id": "m", "model": "m", "content": [], "usage": {"input_tokens": 1, "output_tokens": 1}}
    server.script(
        named_stream(
            {"type": "message_start", "message": message},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Half"}},
            {"type": "message_delta", "delta": {"stop_reason": "pause_turn"}, "usage": {"output_tokens": 1}},
        ),
        reply(" and the rest."),
    )
    ask = connect_to(server.env("anthropic"))
    first = ask()
    assert (first.text, first.finish) == ("Half", "length")
    assert ask("Go.", first, "Carry on.").finish == "stop"


def gemini_ending(reason):
    candidate = {"content": {"role": "model", "parts": [{"text": "Half"}]}, "finishReason": reason}
    return raw_stream(f"data: {json.dumps({'candidates': [candidate]})}\n\n")


@pytest.mark.parametrize("reason", ["LANGUAGE", "MISSING_THOUGHT_SIGNATURE"])
def test_an_ending_that_another_try_cannot_change_is_not_retried(server, connect_to, reason):
    server.script(gemini_ending(reason))
    with pytest.raises(ModelError, match=f"{reason}.*another model") as raised:
        connect_to(server.env("google"))()
    assert raised.value.kind == "fatal"


@pytest.mark.parametrize("reason", ["abort", "error", "insufficient_system_resource", "OTHER"])
def test_a_reply_that_the_server_gave_up_on_is_not_taken_for_the_answer(server, connect_to, reason):
    server.script(gemini_ending(reason) if reason == "OTHER" else chat_stream({"content": "Half"}, finish=reason))
    with pytest.raises(ModelError, match=reason) as raised:
        connect_to(server.env("google" if reason == "OTHER" else "openai-chat"))()
    assert raised.value.kind == "passing"


@pytest.mark.parametrize("dialect", ["anthropic", "openai", "openai-chat"])
def test_a_call_cut_off_before_its_arguments_is_not_a_call_with_none(server, connect_to, dialect):
    server.script(reply(raw_call("read_file", ""), raw_call("read_file", ""), finish="length"))
    whole, cut = connect_to(server.env(dialect))().calls
    assert json.loads(whole.arguments or "{}") == {}
    with pytest.raises(json.JSONDecodeError):
        json.loads(cut.arguments or "{}")
