"""A chatbot with one line of capture, read through the routes, the command and the pages."""

import pytest

from otel_traj import Client, NotFoundError
from support import llm_openai
from support.cli_in_process import otel_traj
from support.spans import assistant, user

CHAT = [("My <b>parcel</b> 2*3*4 has not come", "Shall I **trace** it?"), ("yes please", "In Leeds."), ("ok", "Bye.")]


def test_a_captured_chat_is_one_conversation_everywhere(shelf, captured, llm, openai_client):
    for who in ("ann", "bob"):
        history = []
        for asked, answer in CHAT:
            llm.script(llm_openai.reply(answer))
            history.append({"role": "user", "content": asked})
            stream = openai_client.chat.completions.create(model="m", messages=history[-3:], user=who, stream=True)
            text = "".join(chunk.choices[0].delta.content or "" for chunk in stream if chunk.choices)
            history.append({"role": "assistant", "content": text})
    shelf.send(captured.spans)
    assert shelf.service.drain()
    with Client(shelf.service.url) as client:
        bobs, anns = client.conversations()
        assert client.conversations(after=bobs["last_run_id"]) == client.conversations(user_id="ann") == [anns]
        client.feedback("thumbs", 0, comment="too slow", trajectory_id=anns["last_run_id"])
        found = client.conversation(anns["id"])
        assert (found["run_count"], found["user_ids"], found["feedback_count"]) == (3, ["ann"], 1)
        assert found["total_tokens"] == sum(run["data"]["metadata"]["total_tokens"] for run in found["runs"])
        said = [tuple(m["content"][0]["text"] for m in run["data"]["turns"][0]["messages"]) for run in found["runs"]]
        assert said == CHAT
        assert client.conversation(anns["id"], offset=1, limit=1)["runs"] == found["runs"][1:2]
        with pytest.raises(NotFoundError):
            client.conversation("none")

    assert anns["id"] in otel_traj("conversations", "--url", shelf.service.url).stdout
    shown = otel_traj("show", anns["id"][:21], "--url", shelf.service.url).stdout
    assert [shown.count(text) for text in ("yes please", "In Leeds.", "thumbs 0 · too slow")] == [1, 1, 1]

    def page(path):
        return shelf.http.get(path, headers={"accept": "text/html"}).raise_for_status().text

    path = f"/conversations/{anns['id']}"
    assert path in page("/conversations")
    assert path in page(f"/trajectories/{anns['last_run_id']}")
    chat = page(path).partition("<article")[2]
    texts = "My &lt;b&gt;parcel&lt;/b&gt; 2*3*4", "<strong>trace</strong>", "yes please", "too slow"
    assert [chat.count(text) for text in texts] == [1, 1, 1, 1]


def test_a_long_conversation_with_any_id_comes_in_pages(shelf, tracing):
    for number in range(41):
        tracing.chat([user(f"Question {number}.")], assistant("Answer"), **{"gen_ai.conversation.id": "a/b?c/"})
    last = shelf.send(tracing.spans)
    path = "/conversations/a%2Fb%3Fc%2F"
    assert [len(shelf.http.get(f"/v1{path}{slash}").json()["runs"]) for slash in ("", "/")] == [41, 41]
    pages = [shelf.http.get(path + query).text for query in ("", "?page=2", f"?run={last}", "?page=9")]
    assert [text.count("<article") for text in pages] == [40, 1, 1, 0]
    assert shelf.http.get(f"{path}?page=0").status_code == 422
