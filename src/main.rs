fn main() -> std::process::ExitCode {
    sealrun::internals::main()
}
