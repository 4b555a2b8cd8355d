create table runs (
  run text, id text, study text, origin text, root text, signer text, stamps text
);
create table scores (
  run text, cell text, name text, value
);
create table flags (
  run text, cell text, attempt integer, seq integer, name text, rule text, effect text, message text, evidence text
);
create table generations (
  run text, cell text, attempt integer, seq integer, model text, phase text, cap integer,
  input_tokens integer, output_tokens integer, cached_tokens integer, reasoning_tokens integer, cost real,
  stop text, text text, reasoning text, calls integer, error text
);
create table tool_calls (
  run text, cell text, attempt integer, seq integer, name text, arguments text, outcome text, output text
);
create table events (
  run text, cell text, attempt integer, seq integer, at text, kind text, data text
);
create virtual table transcripts using fts5 (
  run unindexed, cell unindexed, attempt unindexed, seq unindexed, kind unindexed, heading unindexed, text
);
