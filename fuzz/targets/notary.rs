#![no_main]

sealrun_fuzz::target!(|bytes| sealrun_fuzz::notary::request(bytes));
