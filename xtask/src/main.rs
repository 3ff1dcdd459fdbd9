//! Tasks for sendoff's developers: `cargo xtask --help`.

mod bench;

use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure sendoff, and Debezium beside it, on real servers; print a Markdown report
    Bench(bench::Args),
    /// Measure `emit` and the inbox against hand-written SQL on each driver; print a Markdown report
    #[cfg(feature = "drivers")]
    Drivers,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(args) => bench::run(args).await,
        #[cfg(feature = "drivers")]
        Task::Drivers => bench::drivers::run().await,
    }
}
