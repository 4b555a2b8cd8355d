# %% [markdown]
# # A run's cells in pandas
#
# Editors open this file as a notebook, and `python cells.py RUN` runs it whole. It needs pandas and pyarrow, and
# `audit` on the PATH. Without a run, it takes that of `audit demo`.

# %%
import io
import subprocess
import sys

import pandas as pd

run = sys.argv[1] if len(sys.argv) > 1 and "ipykernel" not in sys.modules else "audit-demo/run"

# %% [markdown]
# `audit cells` verifies the run first. With `check=True`, evidence that is wrong or unproved stops the notebook.

# %%
table = subprocess.run(["audit", "cells", run, "--format", "parquet"], check=True, stdout=subprocess.PIPE).stdout
cells = pd.read_parquet(io.BytesIO(table))
print(cells[["task", "arm", "status", "correct", "output_tokens"]].head())

# %% [markdown]
# This is exploration. The paper's numbers come from `audit analyze`, which keeps to the plan.

# %%
print(cells.groupby("arm")[["correct", "output_tokens", "tool_calls"]].mean())

# %%
by_task = cells.pivot_table(index="task", columns="arm", values="correct")
print("Tasks on which the arms differ:", *by_task[by_task.nunique(axis="columns") > 1].index)
