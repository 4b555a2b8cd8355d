"""Times Inspect Scout's grep scanner on a log, without Python's start. It prints seconds and flagged transcripts."""

import sys
import time

from inspect_scout import Scanner, Transcript, grep_scanner, scan, scan_results_df, scanner, transcripts_from

PATTERNS = sys.argv[2:]


@scanner(messages="all")
def patterns() -> Scanner[Transcript]:
    return grep_scanner(PATTERNS, regex=True, ignore_case=False)


if __name__ == "__main__":
    start = time.perf_counter()
    status = scan([patterns()], transcripts_from(sys.argv[1]), scans="scans", display="none", fail_on_error=True)
    seconds = time.perf_counter() - start
    assert status.complete
    matches = scan_results_df(status.location, exclude_columns=["input"]).scanners["patterns"]["value"]
    print(seconds, int((matches.astype(int) > 0).sum()))
