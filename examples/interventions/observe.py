"""An observer: reads a task as JSON on standard input, and prints values for the cell table."""

import json
import sys

print(json.dumps({"words": len(json.load(sys.stdin)["input"].split())}))
