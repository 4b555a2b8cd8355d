#![no_main]

sealrun_fuzz::target!(|bytes| sealrun_fuzz::machine::wire(sealrun::plan::Api::Anthropic, bytes));
