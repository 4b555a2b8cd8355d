#![no_main]

sealrun_fuzz::target!(|bytes| sealrun_fuzz::files::study(bytes));
