"""The main workload from Python, with its tool as a function. It is run as a user's whole script would be."""

import sys
from hashlib import sha256

import sealrun


@sealrun.tool(stateless=True)
def lookup(key: str) -> str:
    """Look up a record.

    Args:
        key: Record key.
    """
    return "".join(sha256(f"{key}:{n}".encode()).hexdigest() for n in range(16))


url, at_once = sys.argv[1:]
model = {"api": "openai-chat", "base_url": url, "model": "a"}
study = sealrun.Study(tasks="tasks.jsonl", models={"a": model}, tools=[lookup], scorers=["includes"])
study.run(jobs=int(at_once))
