//! Creating the tables, and checking that they are the ones this version knows.

use crate::store::{Session, check_identifier, params, quote};
use crate::{Error, Result, Store};

const VERSION: i64 = 1;

/// The database roles to grant the least that each needs. Whoever runs `init` owns the tables.
#[derive(Clone, Debug, Default)]
pub struct Roles {
    /// For writers and consumers.
    pub application: Option<String>,
    /// For `run` and for operators' commands.
    pub relay: Option<String>,
}

impl Store {
    /// The SQL that [`init`](Self::init) runs on an empty database. It needs no connection.
    pub fn init_sql(&self, roles: &Roles) -> Result<String> {
        let schema =
            self.schema().map(|schema| format!("CREATE SCHEMA IF NOT EXISTS {};\n\n", quote(schema)));
        Ok(format!(
            "-- sendoff, schema version {VERSION}.\n\n{}{}\n{}",
            schema.unwrap_or_default(),
            self.tables_sql(),
            self.grants_sql(roles)?
        ))
    }

    /// Creates the tables if they are not there, and says whether it did. Safe to run at any time, by
    /// any number of processes.
    pub async fn init(&self, roles: &Roles) -> Result<bool> {
        let grants = self.grants_sql(roles)?;
        self.create().await?;
        let mut session = self.session().await?;
        if is_set_up(&mut session).await? && grants.is_empty() {
            return Ok(false);
        }
        session.begin().await?;
        session.script(self.render("{lock_for_set_up}")).await?;
        let create = !is_set_up(&mut session).await?;
        if create {
            // Even IF NOT EXISTS needs the right to create schemas, which the owner may not have.
            if let Some(schema) = self.schema()
                && session
                    .value::<i64>("SELECT count(*) FROM pg_namespace WHERE nspname = $1", params![schema])
                    .await?
                    == 0
            {
                session.script(format!("CREATE SCHEMA {}", quote(schema))).await?;
            }
            session.script(self.tables_sql()).await?;
        }
        session.script(grants).await?;
        session.commit().await?;
        Ok(create)
    }

    fn tables_sql(&self) -> String {
        self.render(&format!("{}\n{}", self.dialect().application_tables(), include_str!("schema.sql")))
    }

    fn grants_sql(&self, roles: &Roles) -> Result<String> {
        let mut sql = String::new();
        for (index, role) in [&roles.application, &roles.relay].into_iter().enumerate() {
            let Some(role) = role else { continue };
            check_identifier("role", role)?;
            let no_roles = || Error::invalid("this kind of database has no roles; leave them out");
            let grants = self.dialect().grants().ok_or_else(no_roles)?[index];
            if let Some(schema) = self.schema() {
                sql += &format!("GRANT USAGE ON SCHEMA {} TO {};\n", quote(schema), quote(role));
            }
            sql +=
                &grants.split("{role}").map(|part| self.render(part)).collect::<Vec<_>>().join(&quote(role));
        }
        Ok(sql)
    }
}

pub(crate) async fn check(session: &mut Session) -> Result<()> {
    if is_set_up(session).await? {
        return Ok(());
    }
    let problem = "sendoff's tables are not there; create them with `sendoff init`, or name their --schema";
    Err(Error::invalid(problem).about(session.store.name()))
}

pub(crate) async fn is_set_up(session: &mut Session) -> Result<bool> {
    let table = session.store.render("@sendoff_meta");
    if session.value::<i64>("{is_set_up}", params![table]).await? == 0 {
        return Ok(false);
    }
    match session.value("SELECT version FROM @sendoff_meta", params![]).await? {
        VERSION => Ok(true),
        found => {
            let problem = format!(
                "the tables have schema version {found}, newer than this sendoff's {VERSION}; upgrade sendoff"
            );
            Err(Error::invalid(problem).about(session.store.name()))
        }
    }
}
