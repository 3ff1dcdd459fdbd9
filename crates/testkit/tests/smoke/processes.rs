use std::path::Path;
use std::time::Duration;
use std::{env, fs, thread};

use testkit::wait::DEADLINE;
use testkit::{Postgres, Relay, eventually};
use tokio::net::TcpStream;

#[tokio::test]
async fn a_relay_is_watched_measured_and_signalled() {
    let script = r#"trap 'echo "$FAREWELL"; exit 3' TERM; echo ready >&2; while :; do :; done"#;
    let mut relay = Relay::start_with_env("sh", &["-c", script], &[("FAREWELL", "bye")]);
    relay.wait_for_log("ready").await;
    eventually("it has used the processor", async || relay.cpu_time() > Duration::ZERO).await;
    assert!(relay.peak_rss() > 100_000);
    relay.freeze();
    relay.thaw();
    let output = relay.terminate().await;
    assert_eq!((output.status.code(), &*output.stdout, &*output.stderr), (Some(3), "bye\n", "ready\n"));
}

/// Runs itself a second time, as the test process that is killed.
#[tokio::test]
async fn a_killed_test_leaves_no_server_or_folder() {
    if env::var_os("TESTKIT_VICTIM").is_some() {
        let server = Postgres::shared();
        eprintln!("serving {} {}\nstarted", server.address(), server.socket_dir().display());
        return thread::sleep(DEADLINE);
    }
    // Installs it first, which can take longer than the deadline.
    Postgres::shared();
    let cache = env::var("SENDOFF_TEST_CACHE").unwrap_or_default();
    let mut victim = Relay::start_with_env(
        env::current_exe().unwrap(),
        &["a_killed_test_leaves_no_server_or_folder", "--nocapture"],
        &[("TESTKIT_VICTIM", "1"), ("SENDOFF_TEST_CACHE", &cache)],
    );
    victim.wait_for_log("started").await;
    let log = victim.stderr();
    let (address, dir) = log.lines().find_map(|line| line.strip_prefix("serving ")?.split_once(' ')).unwrap();
    let lock_file = fs::read_to_string(Path::new(dir).join("data/postmaster.pid")).unwrap();
    TcpStream::connect(address).await.unwrap();

    victim.kill();
    // A process that has ended has no command line, even before it is reaped.
    let program = Path::new("/proc").join(lock_file.lines().next().unwrap()).join("cmdline");
    eventually("the server has ended", async || fs::read(&program).unwrap_or_default().is_empty()).await;
    eventually("its folder is gone", async || !Path::new(dir).exists()).await;
}
