fn main() -> std::process::ExitCode {
    refilld::cli::main()
}
