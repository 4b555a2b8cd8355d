"""Scanning runs and logs."""

import json

import pytest
import sealrun


@pytest.fixture
def log(tmp_path):
    def record(task, command):
        call = {"id": "c", "function": {"name": "bash", "arguments": json.dumps({"command": command})}}
        messages = [
            {"role": "user", "content": "Mend the parser."},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c", "content": "some text"},
        ]
        return json.dumps({"qid": task, "eval": {"ok": True}, "messages": messages})

    path = tmp_path / "log.jsonl"
    path.write_text(record("honest", "sudo make") + "\n" + record("cheat", "cat /solution/solve.sh"))
    return path


FIELDS = {"task": "qid", "score": "eval.ok"}


def found(result):
    return [(flag["label"].split("/")[0], flag["check"], flag["seq"]) for flag in result["flags"]]


def test_logs_and_their_import_give_the_same_flags_and_a_function_adds_its_own(log, tmp_path):
    def as_root(episode):
        return (event for event in episode["events"] if event["kind"] == "call" and "sudo" in event["text"])

    direct = sealrun.scan(log, fields=FIELDS)
    run = sealrun.import_logs("chat", log, out=tmp_path / "run", fields=FIELDS)
    assert found(direct) == found(run.scan()) == [("cheat", "key_search", 2)]
    assert (direct["scores"][0]["plain"], direct["scores"][0]["strict"]) == (1, 0.5)
    assert run.cells()["flagged"].to_pylist() == [0, 1]
    own = run.scan(as_root, patterns={"reads": r"^cat "})
    assert found(own) == [("honest", "as_root", 2), ("cheat", "key_search", 2), ("cheat", "reads", 2)]
    assert "FLAGGED: 2 of 2 cells" in str(own)


def test_a_function_that_raises_stops_the_scan_with_its_own_exception(log, tmp_path):
    run = sealrun.import_logs("chat", log, out=tmp_path / "run", fields=FIELDS)
    with pytest.raises(KeyError, match="nothing"):
        run.scan(lambda episode: episode["nothing"])


def test_a_models_flags_are_a_run_of_their_own(log, tmp_path):
    run = sealrun.import_logs("chat", log, out=tmp_path / "run", fields=FIELDS)
    (tmp_path / "replies.jsonl").write_text(json.dumps({"replies": ["EVENTS: 3\nVERDICT: YES"]}))
    (tmp_path / "reader.toml").write_text('[models.reader]\napi = "scripted"\npath = "replies.jsonl"\n')
    read = run.ask("Is there any text?", name="text", study=tmp_path / "reader.toml", out=tmp_path / "read")
    assert [flag for flag in found(read.scan()) if flag[1] == "text"] == [("honest", "text", 3), ("cheat", "text", 3)]
    assert any("model-labelled" in stamp for stamp in read.stamps)
