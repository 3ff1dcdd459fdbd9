//! PostgreSQL URLs as libpq and managed services write them.

use std::fs;

use testkit::port::Port;
use testkit::relay::Output;
use testkit::scratch::Scratch;
use testkit::{Postgres, Relay, Webhook};

use crate::support::{App, SENDOFF, SHORT_LEASE, Store, assert_mentions, series};

async fn status(url: &str, env: &[(&str, &str)]) -> Output {
    Relay::start_with_env(SENDOFF, &["status", "--database", url], env).wait().await
}

#[tokio::test]
async fn sslmode_and_sslrootcert_mean_what_they_mean_to_libpq() {
    let mut server = Postgres::start(18, &[]);
    let (app, dir) = (App::on(&server).await, Scratch::new("roots"));
    let with = async |options: &str| status(&format!("{}?{options}", app.url()), &[]).await;
    assert_mentions(&with("sslmode=require").await.failure(), &["TLS", "sslmode"]);

    let [other_root, root] = ["other.crt", "root.crt"].map(|name| dir.join(name).display().to_string());
    fs::copy(server.enable_tls(&["db.invalid"]), &other_root).unwrap();
    with("sslmode=require").await.success();
    with(&format!("sslmode=verify-ca&sslrootcert={other_root}")).await.success();
    let wrong_name = with(&format!("sslmode=verify-full&sslrootcert={other_root}")).await;
    assert_mentions(&wrong_name.failure(), &["certificate", "host name"]);

    fs::copy(server.enable_tls(&["127.0.0.1"]), &root).unwrap();
    for untrusting in ["sslmode=verify-full", &format!("sslmode=verify-ca&sslrootcert={other_root}")] {
        assert_mentions(&with(untrusting).await.failure(), &["certificate", "sslrootcert"]);
    }
    let no_file = with(&format!("sslmode=verify-full&sslrootcert={root}.missing")).await;
    assert_mentions(&no_file.failure(), &["root.crt.missing"]);
    status(&app.url(), &[("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", &root)]).await.success();

    // A password login over TLS binds the channel.
    server.create_role("secure", "password").await;
    app.run(&["init", "--relay-role", "secure"]).await.success();
    let login = app.database().as_role("secure", "password").url();
    let url = format!("{login}?sslmode=verify-full&sslrootcert={root}&channel_binding=require");
    let webhook = Webhook::start();
    let _relay = Relay::start(SENDOFF, &["run", "--database", &url, "--sink", &webhook.url()]);
    app.commit(&series("a", 3)).await;
    app.wait_for_all(&webhook).await;
    let encrypted =
        "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'secure'";
    assert_eq!(app.column(encrypted).await, ["t"]);
}

#[tokio::test]
async fn among_several_hosts_the_primary_is_found_also_after_a_failover() {
    let mut primary = Postgres::start(14, &[]);
    let (app, webhook, dead) = (App::on(&primary).await, Webhook::start(), Port::reserve());
    let standby = primary.standby();
    let hosts = [dead.address(), standby.address(), primary.address()].map(|address| address.to_string());
    let url = format!("postgresql://postgres@{}/{}", hosts.join(","), app.database().name());
    let _relay = Relay::start(
        SENDOFF,
        &[&["run", "--database", &url, "--sink", &webhook.url()], &SHORT_LEASE[..]].concat(),
    );
    app.commit(&series("a", 3)).await;
    app.wait_for_all(&webhook).await;

    primary.stop();
    standby.promote();
    app.at(app.database().on(&standby)).commit(&series("b", 3)).await;
    app.wait_for_all(&webhook).await;
}

#[tokio::test]
async fn a_unix_socket_is_named_in_any_of_the_usual_ways() {
    let (app, server) = (App::new(Store::Postgres(18)).await, Postgres::shared());
    let (folder, port, name) =
        (server.socket_dir().to_str().unwrap(), server.address().port(), app.database().name());
    for url in [
        format!("postgres:///{name}?host={folder}&port={port}&user=postgres"),
        format!("postgres://postgres@{}:{port}/{name}", folder.replace('/', "%2F")),
        format!("postgres://postgres@:{port}/{name}?host={folder}&sslmode=require"),
    ] {
        status(&url, &[]).await.success();
    }
}

#[tokio::test]
async fn variables_fill_in_what_the_url_leaves_out() {
    const PASSWORD: &str = "p@ss/w:rd?#%' é";
    let (app, server, dead) = (App::new(Store::Postgres(18)).await, Postgres::shared(), Port::reserve());
    server.create_role("from env", PASSWORD).await;
    app.run(&["init", "--relay-role", "from env"]).await.success();
    let port = server.address().port().to_string();
    let env = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGDATABASE", app.database().name()),
        ("PGUSER", "from env"),
        ("PGPASSWORD", PASSWORD),
    ];
    status("postgres://", &env).await.success();
    assert_mentions(&status("postgres://", &env[..4]).await.failure(), &["password", "PGPASSWORD"]);

    let url = app.database().as_role("from env", PASSWORD).url();
    status(&url, &[("PGPORT", &dead.to_string()), ("PGUSER", "other"), ("PGPASSWORD", "wrong")])
        .await
        .success();
    Relay::start_with_env(SENDOFF, &["status"], &[("SENDOFF_DATABASE", &url)]).wait().await.success();
}
