fn main() -> std::process::ExitCode {
    yori_code::main()
}
