//! JSON Schemas for payloads, by event type and version.
//!
//! A folder of contracts has one self-contained file for each, named like `order.paid.v1.json`. An event
//! whose type and version have no schema is not checked.
//!
//! ```
//! use sendoff::contracts::Contracts;
//! use serde_json::json;
//!
//! let schema = json!({ "properties": { "cents": { "type": "integer" } } });
//! let contracts = Contracts::new().with("order.paid", 1, schema)?;
//!
//! let violation = contracts.validate("order.paid", 1, br#"{"cents":"many"}"#).unwrap_err();
//! assert_eq!(violation.path, "$.cents");
//! # anyhow::Ok(())
//! ```

mod compare;
#[cfg(feature = "schemars")]
mod derive;
mod folder;
mod shape;
mod violation;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

pub use self::compare::{Change, Incompatibility};
pub use self::violation::Violation;

/// A set of schemas. Clones share the compiled schemas.
#[derive(Clone, Default)]
pub struct Contracts {
    by_type: BTreeMap<String, BTreeMap<i64, Arc<Contract>>>,
}

struct Contract {
    schema: Value,
    validator: jsonschema::Validator,
}

/// Why contracts could not be built, loaded or exported.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ContractError {
    /// A file or folder could not be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// Which one.
        path: PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A schema, or its name, is not usable.
    #[error("the contract {name} {problem}")]
    Unusable {
        /// Its file's name.
        name: String,
        /// What is wrong.
        problem: String,
    },
}

impl Contracts {
    /// No contracts.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds the schema for one version of an event type. It may refer only to its own parts: nothing is
    /// ever fetched.
    pub fn with(
        mut self,
        event_type: &str,
        event_version: i64,
        schema: Value,
    ) -> Result<Self, ContractError> {
        let unusable =
            |problem| ContractError::Unusable { name: folder::file_name(event_type, event_version), problem };
        if event_type.is_empty() || event_version < 1 {
            return Err(unusable("needs an event type, and a version of 1 or more".into()));
        }
        // Said outright, since the application's own use of jsonschema may turn on its fetching features.
        let validator = jsonschema::options()
            .offline()
            .build(&schema)
            .map_err(|error| unusable(format!("is not a self-contained JSON Schema: {error}")))?;
        let versions = self.by_type.entry(event_type.to_owned()).or_default();
        match versions.insert(event_version, Arc::new(Contract { schema, validator })) {
            None => Ok(self),
            Some(_) => Err(unusable("is given twice: give one of them another version".into())),
        }
    }

    /// Checks a payload against the schema for its type and version, if there is one.
    pub fn validate(&self, event_type: &str, event_version: i64, payload: &[u8]) -> Result<(), Violation> {
        let Some(contract) = self.get(event_type, event_version) else { return Ok(()) };
        let Some((path, problem)) = violation::find(&contract.validator, payload) else { return Ok(()) };
        Err(Violation { event_type: event_type.to_owned(), event_version, path, problem })
    }

    /// Each event type and version with its schema, in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64, &Value)> {
        self.by_type.iter().flat_map(|(event_type, versions)| {
            versions.iter().map(move |(&version, contract)| (event_type.as_str(), version, &contract.schema))
        })
    }

    /// How many schemas there are.
    pub fn len(&self) -> usize {
        self.iter().count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.by_type.is_empty()
    }

    fn get(&self, event_type: &str, event_version: i64) -> Option<&Contract> {
        self.by_type.get(event_type)?.get(&event_version).map(Arc::as_ref)
    }
}

impl fmt::Debug for Contracts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|(event_type, version, _)| (event_type, version))).finish()
    }
}

/// One step of a JSON path, to a field.
fn step(field: &str) -> String {
    let plain = !field.is_empty() && field.chars().all(|c| c.is_alphanumeric() || c == '_');
    if plain { format!(".{field}") } else { format!("[{}]", Value::from(field)) }
}
