fn main() -> std::process::ExitCode {
    morf::internal::main()
}
