"""An ordinary Inspect AI task, with a tool and a scorer. It knows nothing of `audit`."""

from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import includes
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import Tool, tool

STOCK = {"bolts": 42, "nuts": 17, "washers": 230, "screws": 96}


@tool
def count() -> Tool:
    async def execute(item: str) -> str:
        """Count an item in the store.

        Args:
            item: The item's name.
        """
        return str(STOCK.get(item, 0))

    return execute


@task
def stock() -> Task:
    samples = [Sample(f"How many {item} are in the store?", target=str(n), id=item) for item, n in STOCK.items()]
    return Task(samples, solver=[use_tools(count()), generate()], scorer=includes())
