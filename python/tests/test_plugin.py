"""The pytest plugin, with OpenAI's own client."""

import pytest
from conftest import evidence

KEY = "a-key-that-must-stay-out-1234567890"
TEST = """
import openai, pytest

@pytest.fixture
def client():
    return openai.OpenAI()

def ask(client, text):
    reply = client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content

@pytest.mark.sealrun
def test_answer(client):
    assert ask(client, "What is six times seven?") == "42"
"""
OTHER_KINDS = """
import unittest

@pytest.mark.sealrun
class Case(unittest.TestCase):
    def test_answer(self):
        self.assertEqual(ask(openai.OpenAI(), "?"), "42")

@pytest.mark.sealrun
def test_in_parts(client, subtests):
    with subtests.test():
        assert ask(client, "?") == "42"
"""


@pytest.fixture
def suite(pytester, server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def run(text, *flags):
        pytester.makepyfile(test_agent=text)
        return pytester.runpytest_subprocess(*flags)

    return run


def test_it_records_only_when_asked_and_then_replays_with_no_key(suite, server, monkeypatch, pytester):
    result = suite(TEST)
    result.assert_outcomes(errors=1)
    assert "--sealrun-record" in result.stdout.str() and not server.seen
    suite(TEST, "--sealrun-record").assert_outcomes(passed=1)
    suite(TEST, "--sealrun-record").assert_outcomes(passed=1)
    recording = pytester.path / "recordings/test_agent/test_answer"
    assert len(server.seen) == 1 and KEY not in evidence(recording)

    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.setenv("AUDIT_HOME", str(pytester.path / "a-colleague"))
    suite(TEST).assert_outcomes(passed=1)
    result = suite(TEST.replace("six times", "five times"))
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*diverged*", "-*six times seven*", "+*five times seven*"])
    suite(TEST.replace("assert ask", "return\n    assert ask")).assert_outcomes(failed=1)

    [journal] = recording.glob("episodes/*/*")
    journal.write_text(journal.read_text().replace("six", "ten"))
    assert suite(TEST.replace("six", "ten")).ret != 0
    assert len(server.seen) == 1


def test_a_client_from_before_the_test_never_goes_live(suite, server):
    suite(TEST, "--sealrun-record").assert_outcomes(passed=1)
    # Its connection is open already.
    made = "return EARLY\nEARLY = openai.OpenAI(max_retries=0)\nEARLY.chat.completions.create(model='m', messages=[])"
    result = suite(TEST.replace("return openai.OpenAI()", made))
    result.assert_outcomes(failed=1)
    assert "around the proxy" in result.stdout.str() and len(server.seen) == 2


def test_a_shared_fixture_makes_no_live_call_and_an_expected_failure_needs_a_recording(suite, server):
    shared = TEST.replace("@pytest.fixture", '@pytest.fixture(scope="module")')
    shared = shared.replace("return openai.OpenAI()", "ask(openai.OpenAI(), 'Hello')\n    return openai.OpenAI()")
    shared += "\n@pytest.mark.sealrun\n@pytest.mark.xfail\ndef test_other(): assert False\n"
    shared += "\n@pytest.mark.sealrun\n@pytest.mark.skip\ndef test_skipped(): pass\n"
    suite(shared).assert_outcomes(errors=2, skipped=1)
    assert not server.seen


def test_a_failed_test_leaves_the_recording_as_it_was(suite, server):
    suite(TEST + OTHER_KINDS, "--sealrun-record").assert_outcomes(passed=3)
    server.reply = lambda request: "41"
    assert suite(TEST + OTHER_KINDS, "--sealrun-record-all").ret == 1 and len(server.seen) == 6
    suite(TEST + OTHER_KINDS).assert_outcomes(passed=3)


def test_a_recording_with_a_likely_secret_is_not_kept(suite, pytester):
    leaking = TEST.replace("What is", "With ghp_Fake0123Fake0123Fake0123Fake0123abcd, what is")
    result = suite(leaking, "--sealrun-record")
    result.assert_outcomes(failed=1)
    assert "likely secret" in result.stdout.str() and not list(pytester.path.glob("recordings/*/*"))
    suite(leaking.replace("mark.sealrun", "mark.sealrun(accept=True)"), "--sealrun-record").assert_outcomes(passed=1)
