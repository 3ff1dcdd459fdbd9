//! Contracts from Rust types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

use super::{ContractError, Contracts};
use crate::TypedEvent;

impl Contracts {
    /// Adds the schema of what `T` serialises to, under its event type and version. A field that is an
    /// `Option`, or has a serde default, is not required.
    ///
    /// ```
    /// #[derive(serde::Serialize, schemars::JsonSchema)]
    /// struct OrderPaid {
    ///     cents: u64,
    /// }
    /// # impl sendoff::TypedEvent for OrderPaid {
    /// #     const TYPE: &str = "order.paid";
    /// #     fn aggregate(&self) -> Option<(&str, String)> { None }
    /// # }
    /// # let dir = tempfile::tempdir()?;
    ///
    /// sendoff::contracts::Contracts::new().derive::<OrderPaid>()?.export(&dir)?;
    /// assert!(dir.path().join("order.paid.v1.json").exists());
    /// # anyhow::Ok(())
    /// ```
    pub fn derive<T: TypedEvent + JsonSchema>(self) -> Result<Self, ContractError> {
        let settings = SchemaSettings::draft2020_12().for_serialize();
        let generator = settings.with_transform(RecursiveTransform(excuse_optional_fields)).into_generator();
        self.with(T::TYPE, T::VERSION, generator.into_root_schema_for::<T>().into())
    }
}

/// schemars requires every field that is always written. But events from before an optional field was
/// added lack it, and adding one must stay a compatible change.
fn excuse_optional_fields(schema: &mut Schema) {
    let Some(properties) = schema.get("properties").cloned() else { return };
    if let Some(Value::Array(required)) = schema.get_mut("required") {
        required.retain(|name| !name.as_str().is_some_and(|name| is_optional(&properties[name])));
    }
}

fn is_optional(field: &Value) -> bool {
    let any =
        |keyword, test: fn(&Value) -> bool| field[keyword].as_array().is_some_and(|all| all.iter().any(test));
    field.get("default").is_some()
        || any("type", |name| name == "null")
        || any("anyOf", |option| option["type"] == "null")
}
