fn main() -> std::process::ExitCode {
    prodcon::cli::main()
}
