use std::process::ExitCode;

use prodcon::supervisor;

fn main() -> ExitCode {
    if std::env::args_os().eq([supervisor::NAME]) {
        return supervisor::serve().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    prodcon::cli::main()
}
