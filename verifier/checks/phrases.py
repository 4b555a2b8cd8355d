"""The providers' names and words, from phrases.tsv."""

import re
from pathlib import Path

PHRASES_FILE = Path(__file__).parent.parent / "phrases.tsv"
ROWS = [line.split("\t") for line in PHRASES_FILE.read_text().splitlines()]
PATTERNS = [(row[1], re.compile(row[2].replace("(?<", "(?P<").encode())) for row in ROWS if row[0] == "error"]
STOPS = {row[2]: row[1] for row in ROWS if row[0] == "stop"}
FIELDS = [row[1].encode() for row in ROWS if row[0] == "field"]
PROVIDERS = [row[1] for row in ROWS if row[0] == "provider"]
