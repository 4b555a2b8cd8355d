fn main() -> std::process::ExitCode {
    sealrun::cli::main()
}
