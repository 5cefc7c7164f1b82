use clap::Parser;

fn main() -> miette::Result<std::process::ExitCode> {
    fdb_operator::operator::Cli::parse().run()
}
