"""The shapes of events and of a plan's lines, from schemas/.

`name:type` is a field, which `name?:type` may leave out, and `...` allows others. A type is another entry, one of
SCALARS, a `[list]`, a `{map}` or else a literal string, and `|` separates choices.
"""

from __future__ import annotations

import re
from typing import Any

from .encoding import Json
from .findings import need
from .phrases import PROVIDERS

SCALARS = {"Digest": "[0-9a-f]{64}", "Id": "[0-9a-f]{32}", "CellId": "[0-9a-f]{16}", "str": "(?s).*"}
SCALARS["Place"] = r"check|probe\.[0-9a-f]{32}|[0-9a-f]{16}(\.(0|[1-9][0-9]*)){3}"
BINDING = "format:u32 key:Digest run:Id plan:Digest origin:executed|observed|imported"
ATTEMPT = "cell:CellId attempt:u32 salt:Id"
RUN_EVENTS = {
    "run_created": f"{BINDING} rules?:u32 registration?:Digest|null shard?:Shard|null notary?:Digest|null salt:Id",
    "run_started": "revision:Revision waiver?:str|null budget?:Budget rates?:{Rate} jobs:u32 endpoints:{Url} salt:Id",
    "run_paused": "reason:Pause salt:Id",
    "probe_started": "model:str reserved:Reservation request:Digest salt:Id",
    "probe_finished": "response?:[u16|Digest]|null usage:Spend salt:Id",
    "preflight": "models:{Identity} servers:{Digest} sandbox?:str|null waived?:bool problem?:str|null salt:Id",
    "attempt_started": ATTEMPT,
    "grant": f"{ATTEMPT} requests:u64 spent:Amount total:Budget",
    "attempt_paused": f"{ATTEMPT} lines:u64 head:Digest",
    "attempt_ended": f"{ATTEMPT} lines:u64 head:Digest status:Status no_answer?:bool usage:Spend",
    "amended": "plan:Digest reason:str outcomes:u64 rescores?:bool revision:Revision salt:Id",
    "imported": """name:str source:Digest rules:u32 dialect?:Dialect|null rows:u64 table:Digest revision:Revision
        salt:Id""",
    "logs_imported": """harness:inspect|margin|harbor|lm-eval|chat rules:u32 originals:Digest fields?:ChatFields|null
        revision:Revision salt:Id""",
    "sample_sealed": f"{ATTEMPT} lines:u64 head:Digest",
    "labelled": "run:Id root:Digest labels:Digest revision:Revision salt:Id",
    "merged": "shards:[MergedShard] waiver?:str|null salt:Id",
    "notarized": "receipts:Digest salt:Id",
    "run_closed": "scored:u64 unscored?:u64 reason?:str|null salt:Id",
}
EPISODE_EVENTS = {
    "episode_started": f"""{BINDING} attempt:u32 rules:u32 rescores?:bool cell:Cell models?:{{Identity}}
        meanings?:{{Meaning}}""",
    "environment_ready": """workspace?:Digest|null rebuilt?:Digest|null setup?:ToolResult|null
        observed?:ProgramResult|null servers?:{Payload} models?:{Identity} pictures?:[Picture] images?:[Digest]""",
    "environment_failed": "error:str masked?:bool",
    "intervention_finished": "elapsed_ms:u64 result:ProgramResult",
    "intervened": "on:input|system before:Digest after:Digest at:u64 removed:Payload inserted:Payload",
    "generation_started": "call:u64 try:u64 phase:Phase reserved:Reservation request:Delta",
    "generation_finished": """call:u64 try:u64 elapsed_ms:u64 response:Response masked?:bool settlement:Settlement
        dismissed?:outage|other_model|null reused?:bool usage?:Usage|null""",
    "given_up": "",
    "model_changed": "model:str id:str",
    "request_started": """call:u64 request:Asked role?:str|null edits?:{any} replaced?:[u64] sent?:Digest|null
        reserved:Reservation""",
    "request_finished": "call:u64 elapsed_ms:u64 answer:Answer settlement:Settlement usage?:Usage|null resent?:bool",
    "request_refused": "call:u64 request:Asked reason:Rejection message:str",
    "request_inherited": "call:u64 request:Asked from:u64 answer:Answer",
    "tool_admitted": "call:u64 try:u64 name:str arguments:Payload",
    "tool_denied": "call:u64 name:str reason:Denial charged:bool",
    "tool_finished": "call:u64 try:u64 elapsed_ms:u64 result:ToolResult state?:Digest|null",
    "session_reset": "call:u64 try:u64 elapsed_ms:u64 session:u64 before?:Digest|null after?:Digest|null",
    "compacted": "by:dropping|summary messages:u64 cause:str",
    "report_started": "limit:tokens|tool_calls|model_calls|input_tokens|cost",
    "program_started": "",
    "program_finished": "elapsed_ms:u64 result:ProgramResult artifacts?:{Payload}",
    "interrupted": "",
    "state_read": "tools?:{ToolResult} tests?:TestsRun|null",
    "workspace_saved": "tree:Digest diff:Payload changes:Payload omitted?:u64 ignored?:u64 masked?:bool",
    "outcome": "status:Status reason?:str answer:Payload",
    "scorer_finished": "scorer:str try:u64 result:ProgramResult tests?:TestReport|null",
    "scored": "scorer:str try:u64 scores:{number} extracted?:Extracted|null",
    "scoring_failed": "scorer:str try:u64 error:str masked?:bool",
    "torn_down": "result:ToolResult",
    "episode_ended": "status:Status reason?:str totals:Totals",
}
SAMPLE_EVENTS = {
    "sample_started": f"""{BINDING} attempt:u32 rules:u32 cell:CellId task:str model:str arm:str seed:u64 file:str
        input:str target:str limits:{{number}}""",
    "message_logged": "role:system|user|assistant|tool text:str calls?:[Call] answers?:str",
    "generation_logged": """model?:str scoring?:bool messages?:u64|null cap?:u64|null text?:str reasoning?:str
        calls?:[Call] stop?:str usage?:Usage|null cost_nanos?:u64|null error?:str|null""",
    "tool_logged": "id?:str name?:str arguments?:str output?:str error?:str|null denial?:str|null",
    "reset_logged": "session:u64",
    "note_logged": "about:str text:str",
    "score_logged": "name:str value?:number|null logged:str explanation?:str",
    "sample_ended": """status:Status reason?:str answer:str usage?:Usage|null cost_nanos?:u64|null
        seconds?:number|null counters?:{u64}""",
}
PARTS = {
    "Signed": "run:Id key:Digest ...",
    "Shard": "index:u32 count:u32",
    "Dialect": "layout:json|json_by_row|json_by_column|jsonl|parquet|Delimited|Xlsx decimals:{point|comma}",
    "Delimited": "delimited:Syntax",
    "Syntax": "separator:comma|tab|semicolon|bar|space padded:bool quoting:double|none header_line:u32 row_names?:bool",
    "Xlsx": "xlsx:Worksheet",
    "Worksheet": "sheet:str header_row:u32",
    "Receipt": """run:Id number:u64 place:Place upstream:str api?:Api|null model?:str|null request:Digest
        earlier?:u64|null time:str end:whole|not_sent|broken|cut reply?:Replied|null usage?:Usage|null""",
    "Replied": "status:u16 sha256:Digest",
    "Closing": "opened:Opened closed:Closed siblings:[Sibling] unlisted:u64 checkpoint:str",
    "Sibling": "run:Id client:str time:str shares:[client|registration|plan|study] root?:Digest|null",
    "Opened": "opening:Opening client:str time:str",
    "Opening": "run:Id key:Digest study:str plan:Digest registration?:Digest|null shard?:Shard|null",
    "Closed": "run:Id root:Digest calls:u64 receipts:Digest time:str",
    "MergedShard": "run:Id root:Digest",
    "Revision": "version:str build:str commit?:str|null dirty?:bool|null changes?:str|null",
    "Budget": "tokens?:u64|null input_tokens?:u64|null cost_nanos?:u64|null",
    "Amount": "tokens:u64 input_tokens:u64 cost_nanos:u64",
    "Rate": "requests_per_minute?:u64|null tokens_per_minute?:u64|null concurrency?:u32|null",
    "Url": "base_url:str api_key_env?:str|null timeout_ms:u64 patience_ms:u64",
    "Identity": """version?:str|null model?:str|null revision?:str|null context_tokens?:u64|null loaded?:[str]|null
        details?:{str} learned?:Learned""",
    "Learned": """provider?:Provider|null window?:u64|null leads_to_ollama?:bool min_cap?:u64|null max_cap?:u64|null
        refused_fields?:[str]""",
    "Extracted": "answer?:str|null",
    "Reservation": "output_tokens:u64 input_tokens:u64 cost_nanos?:u64",
    "Usage": """input_tokens:u64 output_tokens:u64 cached_tokens?:u64 cache_write_tokens?:u64
        hour_cache_write_tokens?:u64 reasoning_tokens?:u64 reported_cost_nanos?:u64""",
    "Spend": """model_calls:u64 input_tokens:u64 output_tokens:u64 cached_tokens:u64 reasoning_tokens:u64 cost_nanos:u64
        unsettled_calls:u64 unsettled_tokens:u64 unsettled_input_tokens:u64 unsettled_cost_nanos:u64""",
    "Totals": """usage:Spend intervention_usage?:Spend inherited_usage?:Spend judge_usage?:Spend role_usage?:Spend
        user_usage?:Spend reused_usage?:Spend intervention_ms?:u64 tool_calls:u64 verification_runs:u64 sessions:u64
        violations:u64 elapsed_ms:u64""",
    "Blob": "blob:Digest bytes:u64",
    "Delta": "keep:u64 append:Payload sha256:Digest",
    "Http": "http:HttpAnswer",
    "HttpAnswer": "status:u16 body:Payload retry_after_ms?:u64|null attachments?:{Payload}",
    "NotSent": "not_sent:Error",
    "Rejected": "rejected:Error",
    "Lost": "lost:Error",
    "Error": "error:str",
    "Cancelled": "cancelled:Confirmed",
    "Confirmed": "confirmed:bool",
    "Asked": "method:str path:str body:Body oversized?:bool abandoned?:bool masked?:bool",
    "Body": "base?:u64|null ranges?:[[u64]] text:Payload sha256:Digest",
    "Answer": """end:whole|not_sent|lost|hung_up|crashed error?:str status?:u16|null headers?:{str} body:Payload
        usage_withheld?:bool masked?:bool outage?:bool reused?:bool""",
    "ToolResult": """end:End output:Payload cut_bytes?:u64 cuts?:[Cut] pictures?:[Picture] masked?:bool
        refused_generations?:u64""",
    "Cut": "at:u64 bytes:u64",
    "Picture": "media_type:image/png|image/jpeg|image/gif|image/webp data:Payload",
    "TestsRun": "result:ProgramResult reward_json?:Payload|null reward_txt?:Payload|null",
    "ProgramResult": "end:End code?:i32|null stdout:Payload stderr:Payload cut_bytes?:u64 masked?:bool",
    "TestReport": "cases:Payload flaw?:str|null undone?:[str]",
    "Cell": "id:CellId seed:u64 task:Task setup:Setup texts?:{any}|null",
    "PlannedCell": "id:CellId setup:u64 seed:u64 texts?:{any}|null fingerprint:Digest",
    "Study": """name:str rules?:u32 models:[str] arms:[str] baseline:str vary?:[any] order_seed?:u64 parameters?:[str]
        selected?:Digest|null seeds:[u64] tasks:{any} labels:[str] max_attempts:u32 meanings?:{Meaning} targets:Digest
        table?:{any}|null logs?:bool derived?:Derived|null reuse?:Reuse scan?:ModelScan|null analysis:{any}""",
    "Target": "salt:Id task:str target:any digits?:any hidden?:{any}|null",
    "LabelPlan": "cells:u64 score?:str|null question?:str|null verdicts?:{number} range?:[number]|null",
    "ChatFields": """messages?:str|null task?:str|null model?:str|null arm?:str|null seed?:str|null target?:str|null
        scores?:[str]""",
    "ModelScan": "run:Id root:Digest name:str question:str reasoning?:bool context_tokens:u64",
    "LabelFile": "analysis?:{any}|null raters:[Rater]",
    "Rater": "name:str kind:person|model labels:{Labels}",
    "Reuse": "runs:[ReusedRun] idle?:[str]",
    "ReusedRun": "run:Id root:Digest",
    "Derived": "run:Id root:Digest files?:Digest|null fork?:Fork|null",
    "Fork": "cell:CellId attempt:u32 at:u64 call:u64 workspace?:Digest|null edits?:[any] ignore?:[str]",
    "Task": """id:str input:str pictures?:[any] messages?:[any] system?:str tools?:[any]|null workspace?:Workspace|null
        harbor?:{any}|null labels?:{any} tests?:{[str]} target:Digest""",
    "Workspace": "files:Digest ...",
    "Setup": """model:Model arm:str point?:{any} settings?:{any} system?:str messages?:[any] prepend_input?:str
        append_input?:str intervention?:{any}|null observer?:{any}|null program?:{any}|null agent?:{any}|null user?:any
        tools:[Tool] state_tools?:[Tool] servers?:[any] sandbox?:{any}|null limits:Limits compaction?:{any}|null
        on_invalid:end|tell tell_budget:bool tell_only_with_tools?:bool scorers:[Scorer]""",
    "Model": "name:str api:Api model:str min_cap:u64 price?:Price|null ...",
    "Price": "input:u64 cached_input:u64 cache_write:u64 output:u64 as_reported?:bool long?:LongPrice|null",
    "LongPrice": "above:u64 input:u64 output:u64",
    "Tool": "name:str verification:bool ...",
    "Scorer": "name:str metrics?:[str] kind:any",
    "Limits": """tokens:u64 report_tokens:u64 per_call_tokens:u64 tool_calls:u64 sessions:u64
        verification_runs?:u64|null time_ms?:u64|null model_calls?:u64|null input_tokens?:u64|null
        cost_nanos?:u64|null""",
    "Call": "id:str name:str arguments:str",
    "Original": "path:str sha256:Digest bytes:u64",
    "Disclosure": "lines:[Proven] targets:[str]",
    "Proven": "line:str proof:[Digest]",
}
RETRIABLE = ("interrupted", "infrastructure_failure")
NO_OUTCOME = (*RETRIABLE, "intervention_failure", "user_failure", "program_failure", "unexplained")
EXHAUSTED = ("tokens_exhausted", "context_exhausted", "time_exhausted")
SCORED = ("completed", "truncated", "invalid_output", "refused", *EXHAUSTED)
VIOLATIONS = ("unknown_tool", "broken_arguments", "cut", "report_phase")
PAUSES = (
    "signal unavailable blocked preflight budget stop_after changed_file host model_changed failure_streak failures"
)
REJECTIONS = "tokens model_calls input_tokens cost unmeterable too_large diverged abandoned failed undeclared_model"
CHOICES = {
    "Payload": "str|Blob",
    "Api": "openai-chat|openai-responses|anthropic",
    "Labels": "{number}",
    "Status": "|".join((*SCORED, *NO_OUTCOME, "scoring_failure")),
    "Pause": "|".join(PAUSES.split()),
    "Phase": "work|report|intervention|summary|user|judge",
    "Settlement": "settled|released|unsettled",
    "Rejection": "|".join(REJECTIONS.split()),
    "Response": "Http|NotSent|Rejected|would_drop_input|Lost|Cancelled|crashed",
    "Meaning": "completed|truncated|refused|invalid_output|context_exhausted|retry",
    "Provider": "|".join(PROVIDERS),
    "Denial": "|".join((*VIOLATIONS, "tool_calls", "verification_runs", "sessions", "abandoned")),
    "End": "ok|error|timeout|limit|cancelled|cancelled_unconfirmed|broken|crashed",
}
INTEGERS = {"u16": range(2**16), "u32": range(2**32), "u64": range(2**64), "i32": range(-(2**31), 2**31)}
BUILT_IN = {"null": (type(None),), "bool": (bool,), "number": (int, float)}


def has_fields(value: Any, shape: str, blobs: list[Json]) -> bool:
    """Also adds the payloads that name a blob to `blobs`."""
    if not isinstance(value, dict):
        return False
    fields = dict(word.split(":") for word in shape.split() if word != "...")
    types = {name.rstrip("?"): kind for name, kind in fields.items()}
    return all(name in value for name in fields if not name.endswith("?")) and all(
        has_type(item, types[name], blobs) if name in types else shape.endswith("...") for name, item in value.items()
    )


def has_type(value: Any, kind: str, blobs: list[Json]) -> bool:
    if "|" in kind and len(choices := re.findall(r"\[.*\]|\{.*\}|[^|]+", kind)) > 1:
        return any(has_type(value, choice, blobs) for choice in choices)
    if kind[0] == "[":
        return isinstance(value, list) and all(has_type(item, kind[1:-1], blobs) for item in value)
    if kind[0] == "{":
        return isinstance(value, dict) and all(has_type(item, kind[1:-1], blobs) for item in value.values())
    if kind in INTEGERS:
        return type(value) is int and value in INTEGERS[kind]
    if kind in SCALARS:
        return isinstance(value, str) and bool(re.fullmatch(SCALARS[kind], value))
    if kind in BUILT_IN:
        return type(value) in BUILT_IN[kind]
    if kind in CHOICES:
        return has_type(value, CHOICES[kind], blobs)
    if kind == "Blob" and isinstance(value, dict):
        blobs.append(value)
    return has_fields(value, PARTS[kind], blobs) if kind in PARTS else kind in ("any", value)


def stated(fields: Json) -> Json:
    """Without the fields that may be left out, since they are 0, false, null or empty."""
    inner = {name: stated(value) if isinstance(value, dict) else value for name, value in fields.items()}
    return {name: value for name, value in inner.items() if value}


def shaped(value: Any, kind: str, code: str) -> Any:
    need(has_type(value, kind, []), code, f"it doesn't have the shape `{kind}`")
    return value
