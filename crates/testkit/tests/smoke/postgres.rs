use testkit::postgres::VERSIONS;
use testkit::process::run;
use testkit::{Database, PgBouncer, Postgres, eventually};

async fn text(database: &Database, query: &str) -> String {
    database.connect().await.query_one(query, &[]).await.unwrap().get(0)
}

#[tokio::test]
async fn every_version_serves_fresh_databases() {
    for version in VERSIONS {
        let server = Postgres::shared_version(version);
        for database in [server.database().await, server.database().await] {
            database.connect().await.batch_execute("CREATE TABLE only_once ()").await.unwrap();
            assert!(text(&database, "SHOW server_version").await.starts_with(&format!("{version}.")));
            assert_eq!(text(&database, "SHOW server_encoding").await, "UTF8");
        }
        run(server.command("psql").arg("--list")).unwrap();
    }
}

#[tokio::test]
async fn data_survives_a_crash_a_failover_and_a_restore() {
    let mut primary = Postgres::start(14, &[("wal_level", "logical")]);
    let database = primary.database().await;
    database.connect().await.batch_execute("CREATE TABLE notes AS SELECT 'kept' AS note").await.unwrap();
    primary.crash();
    primary.restart();
    assert!(primary.log().contains("automatic recovery"));

    let standby = primary.standby();
    let copy = database.on(&standby);
    assert_eq!(text(&copy, "SHOW transaction_read_only").await, "on");
    database.connect().await.batch_execute("UPDATE notes SET note = note || ', streamed'").await.unwrap();
    primary.stop();
    standby.promote();
    assert_eq!(text(&copy, "SHOW transaction_read_only").await, "off");
    assert_eq!(text(&copy, "SHOW wal_level").await, "logical");

    let restored = Postgres::shared().restore(&copy);
    assert_eq!(text(&restored, "SELECT note FROM notes").await, "kept, streamed");
}

#[tokio::test]
async fn clients_come_by_tls_password_and_unix_socket() {
    let mut server = Postgres::start(18, &[]);
    let authority = server.enable_tls(&["127.0.0.1"]);
    let database = server.database().await;
    server.create_role("app", "p@ss'word").await;
    let uses_tls = |target: &str| {
        let query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
        run(server.command("psql").args(["-XAtwc", query, target]))
    };
    let verified = |password| {
        let url = database.as_role("app", password).url();
        uses_tls(&format!("{url}?sslmode=verify-full&sslrootcert={}", authority.display()))
    };
    assert_eq!(verified("p@ss'word").unwrap(), "t\n");
    assert!(verified("wrong").unwrap_err().to_string().contains("password authentication failed"));
    assert_eq!(uses_tls(&format!("host={}", server.socket_dir().display())).unwrap(), "f\n");
}

#[tokio::test]
async fn pgbouncer_moves_a_client_between_server_connections() {
    let pooler = PgBouncer::start(Postgres::shared());
    let client = Postgres::shared().database().await.via(pooler.address()).connect().await;
    let backend =
        async || client.query_typed("SELECT pg_backend_pid()", &[]).await.unwrap()[0].get::<_, i32>(0);
    let first = backend().await;
    eventually("another backend answers", async || backend().await != first).await;
}
