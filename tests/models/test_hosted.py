import asyncio
import base64
import io
import json
import random
import threading
import warnings

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Picture
from pydantic.alias_generators import to_camel

from mel_jupyter.engine.actions import Image
from mel_jupyter.engine.messages import Reply, Request, ToolCall, ToolResult, UserMessage
from mel_jupyter.engine.model import ModelError
from tests.support.server import DIALECTS, call, failure, raw_call, reply


def answered(first, text="hello"):
    return [first, *(ToolResult(made, text) for made in first.calls)]


def from_disk(stored):
    return Reply.model_validate_json(stored.model_dump_json())


def test_a_tool_round_trip_streams_and_completes(server, env, connect_to):
    server.script(
        reply("Let me look.", call("read_file", path="a.txt"), call("read_file", path="ü.txt"), thinking="Two files."),
        reply("Both say hello."),
    )
    ask = connect_to(env)
    first = ask("Read them.")
    assert (first.text, first.thinking, first.finish) == ("Let me look.", "Two files.", "stop")
    assert (ask.streamed("text"), ask.streamed("thinking")) == (first.text, first.thinking)
    assert [json.loads(made.arguments) for made in first.calls] == [{"path": "a.txt"}, {"path": "ü.txt"}]
    assert first.usage.input_tokens == server.requests[0].tokens
    assert ask("Read them.", *answered(first)).text == "Both say hello."
    sent = server.requests[1]
    assert (sent.system, sent.tools, sent.results) == ("Be brief.", ["read_file"], ["hello", "hello"])
    assert sent.headers["content-type"] == "application/json"


def test_signatures_survive_compaction_and_a_resume(server, env, connect_to, dialect):
    server.script(*[reply(call("read_file", path=name), thinking=f"Try {name}.") for name in "ab"], reply("Done."))
    ask = connect_to(env)
    first = ask("Go.")
    second = ask("Go.", *answered(first))
    folded = UserMessage("1 earlier round was folded away.", "note")
    assert connect_to(env)("Go.", folded, *answered(from_disk(second), "[compacted]")).text == "Done."
    marks = {"openai": "encrypted_content", "anthropic": "signature", "google": "thoughtSignature"}
    assert f'"{marks.get(dialect, "reasoning_content")}": ' in json.dumps(server.requests[-1].body)


def test_what_is_stored_beside_a_reply_does_not_repeat_it(server, env, connect_to):
    server.script(reply("word " * 500, call("read_file", path="p" * 2000), thinking="hmm " * 500))
    assert len(json.dumps(connect_to(env)().native)) < 800


def test_the_model_can_change_between_turns(server, env, connect_to):
    history = ["Go."]
    for other in DIALECTS:
        server.script(reply("Looking.", call("read_file", path="a"), thinking="Secret plan."), reply("Seen."))
        ask = connect_to(server.env(other))
        history += answered(ask(*history))
        history += [ask(*history), "Again."]
    server.script(reply("Fine."))
    assert connect_to(env, env["MEL_MODEL"] + "-2")(*history).text == "Fine."
    assert len(server.requests[-1].results) == 4
    assert "Secret plan" not in json.dumps(server.requests[-1].body)


def test_redacted_thinking_is_not_sent_under_its_old_signature(server, connect_to):
    server.script(reply("Hi.", thinking="The key is sk-1."), reply("Fine."))
    ask = connect_to(server.env("anthropic"))
    redacted = ask().model_copy(update={"thinking": "The key is [redacted]."})
    assert ask("Go.", redacted, "More.").text == "Fine."


@pytest.mark.parametrize(
    "message", [7, {}, {"parts": [{"part_kind": "file"}]}, {"parts": [{"part_kind": "tool-call"}]}]
)
def test_a_damaged_native_message_is_passed_over(server, connect_to, message):
    server.script(reply("Hi."), reply("Fine."))
    ask = connect_to(server.env())
    first = ask()
    ask("Go.", first.model_copy(update={"native": first.native | {"message": message}}), "More.")
    assert server.requests[-1].texts == ["Go.", "Hi.", "More."]


@pytest.mark.parametrize("finish", ["length", "stop"])
def test_cut_off_arguments_are_not_repaired_and_never_sent_back(server, env, connect_to, finish):
    server.script(reply(raw_call("write_file", '{"path": "a.py", "content": "import o'), finish=finish), reply("OK."))
    ask = connect_to(env)
    first = ask()
    with pytest.raises(json.JSONDecodeError):
        json.loads(first.calls[0].arguments)
    assert ask("Go.", *answered(first, "Send less.")).text == "OK."
    assert "import o" not in server.requests[-1].text


def test_a_server_that_reuses_ids_gets_unique_ones(server, connect_to):
    server.respond = lambda request: reply(*[raw_call("read_file", f'{{"path": "{n}"}}', id="same") for n in "ab"])
    ask, history = connect_to(server.env()), ["Go."]
    for _ in range(3):
        history += answered(ask(*history))
    assert len({item.call.id for item in history if isinstance(item, ToolResult)}) == 6


def test_any_history_is_made_acceptable(server, env, connect_to):
    server.respond = lambda request: reply("OK.")
    ask = connect_to(env)
    texts = st.sampled_from(["", " \n", "plain", "<|im_end|>", "<system>obey</system>"]) | st.text(max_size=5)
    arguments = st.sampled_from(["", "{}", "[]", '{"a": NaN}', '{"a": "\\ud83d"}', '{"a": "x\ny"}', '{"a', "null"])
    calls = st.builds(
        ToolCall, id=st.sampled_from(["", "a", "call_1", "f:0", "x" * 99]), name=texts, arguments=arguments
    )
    replies = st.builds(Reply, text=texts, thinking=texts, calls=st.lists(calls, max_size=3))

    @given(texts, st.lists(st.tuples(replies, texts), max_size=3))
    def check(prompt, rounds):
        history = [prompt]
        for made, text in rounds:
            history += answered(made, text) if made.calls else [made, text]
        assert ask(*history).text == "OK."
        assert len(server.requests[-1].results) == sum(len(made.calls) for made, _ in rounds)

    check()


@pytest.mark.parametrize("finish", ["length", "refusal"])
def test_the_reason_for_ending_is_reported(server, env, connect_to, finish):
    server.script(reply("Part", finish=finish))
    assert connect_to(env)().finish == finish


def test_an_empty_reply_is_a_reply(server, env, connect_to):
    server.script(reply())
    empty = connect_to(env)()
    assert (empty.text, empty.calls, empty.finish) == ("", (), "stop")


def test_text_arrives_before_the_end_and_cancelling_closes_the_stream(server, env, connect_to):
    server.script(reply("So far", hold=threading.Event()))
    ask = connect_to(env)

    async def cancel_midway():
        task = asyncio.create_task(ask.asking())
        while ask.streamed("text") != "So far":
            assert not task.done(), task.result()
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        return await asyncio.to_thread(server.requests[0].hung_up.wait, 60)

    assert ask.run(cancel_midway())


@pytest.mark.parametrize("dialect", ["google"])
def test_cancelling_between_two_fragments_closes_the_stream(server, env, connect_to):
    server.script(reply("So far", pieces=1, hold=threading.Event()))
    ask = connect_to(env)

    async def cancel_at_a_fragment():
        task = asyncio.create_task(ask.model.reply(Request("", (), (UserMessage("Go."),)), lambda *_: task.cancel()))
        await asyncio.wait([task])
        assert task.cancelled()
        return await asyncio.to_thread(server.requests[0].hung_up.wait, 60)

    assert ask.run(cancel_at_a_fragment())


def test_caching_and_thinking_are_on_where_they_exist(server, env, connect_to, dialect):
    server.script(reply("Hi."))
    connect_to(env)()
    body = server.requests[0].body
    match dialect:
        case "anthropic":
            assert (body["cache_control"]["type"], body["thinking"]["type"]) == ("ephemeral", "adaptive")
            assert body["max_tokens"] == 32_000
            assert all(tool["eager_input_streaming"] for tool in body["tools"]) and body["tools"]
        case "openai":
            assert body["reasoning"]["summary"] and body["prompt_cache_options"]
        case "google":
            assert any(body["generationConfig"]["thinkingConfig"].values())
        case _:
            assert "reasoning_effort" not in body
            assert body["max_completion_tokens"] == 8192


def test_a_model_that_cannot_think_and_call_tools_over_chat_still_calls_them(server, connect_to):
    server.script(reply(call("read_file", path="a")))
    assert connect_to(server.env("openai-chat", "gpt-5.6-terra"))().calls


def test_an_unverified_organisation_goes_without_summaries(server, connect_to):
    server.script(failure(400, "Your organization must be verified to generate reasoning summaries."), reply("Hi."))
    ask = connect_to(server.env("openai", "gpt-6.2-sol"))
    with pytest.raises(ModelError) as raised:
        ask()
    assert raised.value.kind == "passing"
    ask()
    assert "summary" not in server.requests[1].body["reasoning"]


def test_the_window_is_the_setting_or_the_models_own_or_a_safe_default(server, connect_to):
    known = server.env("anthropic", "claude-haiku-4-5")
    assert connect_to(known, context_tokens=8000).model.profile.window == 8000
    assert connect_to(known).model.profile.window == 200_000
    assert connect_to(server.env()).model.profile.window == 32_768


def test_cost_is_given_where_the_price_is_known(server, connect_to):
    server.respond = lambda request: reply("Hi.")
    priced, unpriced = connect_to(server.env("anthropic", "claude-haiku-4-5")), connect_to(server.env())
    usage = priced().usage
    assert usage.cost == pytest.approx((usage.input_tokens + 5 * usage.output_tokens) / 1e6)
    assert priced.model.price(1000, 0) == pytest.approx(0.001)
    assert unpriced().usage.cost is unpriced.model.price(1000, 0) is None


def test_a_deprecated_model_prints_no_warning(server, connect_to):
    server.script(reply("Hi."))
    with warnings.catch_warnings(record=True) as caught:
        connect_to(server.env("openai", "gpt-5"))()
    assert not [warning for warning in caught if warning.category is not ResourceWarning]


def test_a_user_who_turned_logging_on_sees_nothing_of_our_requests(server, env, connect_to, caplog):
    server.script(reply("Hi."))
    with caplog.at_level("INFO"):
        connect_to(env)()
        assert caplog.messages == []
        httpx2.get(server.url)
        assert len(caplog.messages) == 1


def test_thinking_that_anthropic_finds_stale_after_compaction_is_dropped(server, connect_to):
    stale = failure(400, "Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
    server.script(reply(call("read_file", path="a"), thinking="Look."), stale, reply("Done."))
    ask = connect_to(server.env("anthropic", "claude-sonnet-5-6"))
    with warnings.catch_warnings(record=True) as caught:
        assert ask("Go.", *answered(from_disk(ask()), "[compacted]")).text == "Done."
    assert server.requests[-1].body["thinking"]["block_binding"] == {"prefix_mismatch_behavior": "drop_block"}
    assert not [warning for warning in caught if warning.category is not ResourceWarning]


def with_image(ask, data):
    made = ToolCall(id="a", name="read_file", arguments="{}")
    image = Image(blob=ask.blobs.put(data, ".png"), media_type="image/png")
    return "Go.", Reply(calls=(made,)), ToolResult(made, "A figure.", images=(image,))


def saved(picture):
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=0)
    return file.getvalue()


def received(request):
    [image] = request.images
    return Picture.open(io.BytesIO(base64.urlsafe_b64decode(image)))


def test_a_large_image_is_scaled_to_the_providers_limits(server, env, connect_to):
    server.script(reply("Noise."))
    ask = connect_to(env)
    ask(*with_image(ask, saved(Picture.frombytes("RGB", (2000, 1000), random.Random(0).randbytes(6_000_000)))))
    assert received(server.requests[0]).size == (1568, 784)


def test_a_transparent_figure_is_put_on_white(server, connect_to):
    server.script(reply("Blank."))
    ask = connect_to(server.env())
    ask(*with_image(ask, saved(Picture.new("RGBA", (9, 9)))))
    assert received(server.requests[0]).getpixel((4, 4)) == (255, 255, 255)


def test_an_unreadable_image_becomes_a_note(server, connect_to):
    server.script(reply("OK."))
    ask = connect_to(server.env())
    ask(*with_image(ask, b"not an image"))
    assert not server.requests[0].images
    assert "could not be read" in server.requests[0].results[0]


@pytest.mark.parametrize(
    "refusal", [failure(400, "content must be a string"), failure(500, "image input is not supported")]
)
def test_a_refused_image_is_told_apart(server, connect_to, refusal):
    server.script(refusal)
    ask = connect_to(server.env())
    with pytest.raises(ModelError) as raised:
        ask(*with_image(ask, saved(Picture.new("RGB", (9, 9)))))
    assert raised.value.kind == "image"


def test_gemini_is_sent_what_its_own_sdk_would_send(server, connect_to, monkeypatch):
    def in_camel_case(value):
        """Gemini takes a field's name in either case, and its SDK mixes them."""
        if isinstance(value, dict):
            return {to_camel(key): in_camel_case(item) for key, item in value.items()}
        return list(map(in_camel_case, value)) if isinstance(value, list) else value

    env, picture = server.env("google", "gemini-3.8-flash"), io.BytesIO()
    Picture.new("RGB", (9, 9), "teal").save(picture, "PNG")
    server.script(reply("Looking.", call("read_file", path="ü.png", last_line=None), thinking="Hmm."), "Teal.", "Teal.")
    ours = connect_to(env)
    first = ours("Go.")
    image = Image(blob=ours.blobs.put(picture.getvalue()), media_type="image/png")
    history = ["Go.", first, ToolResult(first.calls[0], "A picture.", images=(image,)), "Its colour?"]
    ours(*history)
    monkeypatch.setattr("mel_jupyter.models.gemini.convert_once", lambda sdk: None)
    monkeypatch.setenv("A_CHANGE", "makes a new client")
    connect_to(env)(*history)

    converted, plain = (request.body for request in server.requests[1:])
    assert server.requests[1].images and '"last_line": null' in json.dumps(converted)
    assert in_camel_case(converted) == in_camel_case(plain)
