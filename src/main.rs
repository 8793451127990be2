fn main() -> std::process::ExitCode {
    boardd::cli::main()
}
