#![no_main]

sealrun_fuzz::target!(|bytes| sealrun_fuzz::files::logs(sealrun::event::LogFormat::Chat, bytes));
