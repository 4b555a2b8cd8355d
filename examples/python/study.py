"""A study with a tool and a scorer of your own.

python3 study.py http://127.0.0.1:11434/v1 smollm2
"""

import sys

import sealrun

RECORDS = {"a": "42", "b": "17"}


@sealrun.tool(stateless=True)
def lookup(key: str) -> str:
    """Look up a record."""
    if key not in RECORDS:
        raise sealrun.ToolError(f"There is no record {key}.")
    return RECORDS[key]


@sealrun.scorer
def exact(episode: sealrun.Episode) -> float:
    return float(episode.answer == episode.target)


url, model = sys.argv[1:]
rows = [{"input": f"What does record {key} hold? Give only that.", "target": value} for key, value in RECORDS.items()]
study = sealrun.Study(
    tasks=rows,
    models={"m": {"api": "openai-chat", "base_url": url, "model": model}},
    tools=[lookup],
    scorers=[exact],
)
study.run("runs/first")

run = sealrun.open("runs/first")
print(run.cells().to_pandas()[["task", "status", "exact"]])
print(run.analyze())
print(run.query("select name, count(*) as calls from tool_calls group by 1").to_pylist())
