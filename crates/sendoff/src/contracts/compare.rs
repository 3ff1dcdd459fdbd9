//! Finding the changes to a contract that need a new version.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::shape::{Schemas, Shape, shapes};
use super::{Contracts, step};

/// A change to a published version that can break those who read or write it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{event_type} version {event_version}: {path} {change}")]
#[non_exhaustive]
pub struct Incompatibility {
    /// The event's type.
    pub event_type: String,
    /// The version that was changed.
    pub event_version: i64,
    /// Where in the payload, such as `$.lines[*].cents`.
    pub path: String,
    /// What happened there.
    pub change: Change,
}

/// The kinds of [`Incompatibility`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
#[non_exhaustive]
pub enum Change {
    /// The version has no schema any more.
    #[error("has lost its schema")]
    VersionRemoved,
    /// A field is gone.
    #[error("was removed")]
    Removed,
    /// A value has another type or format, or has gained or lost `null`.
    #[error("changed from {from} to {to}")]
    Retyped {
        /// What it was.
        from: String,
        /// What it is.
        to: String,
    },
    /// Events that were valid may lack the field.
    #[error("is newly required")]
    NewlyRequired,
    /// Consumers may count on the field.
    #[error("is no longer required")]
    NoLongerRequired,
    /// A value or variant of an enumeration is gone.
    #[error("no longer allows {0}")]
    Disallowed(String),
    /// The schema changed, and is written in a way that cannot be followed.
    #[error("cannot be compared: {0}")]
    Incomparable(String),
}

impl Contracts {
    /// The incompatible changes from these contracts to `new`. New types and versions are free, and so
    /// are optional fields and further values of an enumeration.
    ///
    /// ```
    /// use sendoff::contracts::Contracts;
    /// use serde_json::json;
    ///
    /// let cents = |kind| json!({ "properties": { "cents": { "type": kind } } });
    /// let old = Contracts::new().with("order.paid", 1, cents("integer"))?;
    ///
    /// let edited = Contracts::new().with("order.paid", 1, cents("string"))?;
    /// let found = old.incompatibilities(&edited);
    /// assert_eq!(found[0].to_string(), "order.paid version 1: $.cents changed from integer to string");
    ///
    /// let versioned = old.clone().with("order.paid", 2, cents("string"))?;
    /// assert!(old.incompatibilities(&versioned).is_empty());
    /// # anyhow::Ok(())
    /// ```
    pub fn incompatibilities(&self, new: &Self) -> Vec<Incompatibility> {
        let of_version = |(event_type, event_version, old): (&str, i64, &Value)| {
            let changes = match new.get(event_type, event_version).map(|contract| &contract.schema) {
                None => here(Change::VersionRemoved),
                Some(new) if new == old => Changes::new(),
                Some(new) => Comparison { old, new, seen: HashMap::new() }.schemas(&[old], &[new]),
            };
            let event_type = event_type.to_owned();
            under("$", changes).map(move |(path, change)| Incompatibility {
                event_type: event_type.clone(),
                event_version,
                path,
                change,
            })
        };
        self.iter().flat_map(of_version).collect()
    }
}

/// Each with its path from the value being compared.
type Changes = BTreeSet<(String, Change)>;

fn here(change: Change) -> Changes {
    [(String::new(), change)].into()
}

fn under(step: &str, changes: Changes) -> impl Iterator<Item = (String, Change)> {
    changes.into_iter().map(move |(path, change)| (format!("{step}{path}"), change))
}

struct Comparison<'s> {
    old: &'s Value,
    new: &'s Value,
    seen: HashMap<(&'static str, [Vec<*const Value>; 2]), Changes>,
}

impl<'s> Comparison<'s> {
    fn schemas(&mut self, old: &[&'s Value], new: &[&'s Value]) -> Changes {
        let (old, new) = match (shapes(self.old, old), shapes(self.new, new)) {
            (Ok(old), Ok(new)) => (old, new),
            (Err(why), _) | (_, Err(why)) => return here(Change::Incomparable(why)),
        };
        let (from, to) = (describe(&old), describe(&new));
        if from != to {
            return here(Change::Retyped { from, to });
        }
        old.iter().flat_map(|shape| self.closest(shape, &new)).collect()
    }

    /// Each old alternative must live on in some new one. Where none fits, the nearest tells why.
    fn closest(&mut self, old: &Shape<'s>, new: &[Shape<'s>]) -> Changes {
        let allows = |new: &&Shape<'s>| {
            new.kind == old.kind && (new.constant.is_none() || new.constant == old.constant)
        };
        let outcomes = new.iter().filter(allows).map(|new| self.shapes(old, new));
        let other_tags =
            |changes: &Changes| changes.iter().any(|(_, change)| matches!(change, Change::Disallowed(_)));
        outcomes.min_by_key(|changes| (other_tags(changes), changes.len())).unwrap_or_else(|| {
            here(Change::Disallowed(
                old.constant.map_or_else(|| format!("every {}", old.kind), Value::to_string),
            ))
        })
    }

    fn shapes(&mut self, old: &Shape<'s>, new: &Shape<'s>) -> Changes {
        let key =
            (old.kind, [old, new].map(|shape| shape.parts.iter().copied().map(std::ptr::from_ref).collect()));
        if let Some(changes) = self.seen.get(&key) {
            return changes.clone();
        }
        // A recursive type meets this pair again inside itself, where there is nothing more to find.
        self.seen.insert(key.clone(), Changes::new());
        let changes = match (old.kind, old.format(), new.format()) {
            ("object", ..) => self.objects(old, new),
            ("array", ..) => self.arrays(old, new),
            (kind, from, to) if from != to => {
                let [from, to] = [from, to].map(|format| format.unwrap_or(kind).to_owned());
                here(Change::Retyped { from, to })
            }
            _ => Changes::new(),
        };
        self.seen.insert(key, changes.clone());
        changes
    }

    fn objects(&mut self, old: &Shape<'s>, new: &Shape<'s>) -> Changes {
        let mut changes = Changes::new();
        for (keyword, step) in
            [("properties", step as fn(&str) -> String), ("patternProperties", |_| ".*".into())]
        {
            let fields = new.named(keyword);
            for (name, schemas) in old.named(keyword) {
                changes.extend(under(&step(name), self.member(&schemas, fields.get(name))));
            }
        }
        changes.extend(under(".*", self.schemas(&old.rest(), &new.rest())));

        let (before, after) = (old.required(), new.required());
        changes.extend(after.difference(&before).map(|name| (step(name), Change::NewlyRequired)));
        for name in before.difference(&after) {
            if !changes.iter().any(|(path, _)| *path == step(name)) {
                changes.insert((step(name), Change::NoLongerRequired));
            }
        }
        changes
    }

    fn arrays(&mut self, old: &Shape<'s>, new: &Shape<'s>) -> Changes {
        let (before, after) = (old.positions(), new.positions());
        let mut changes: Changes = under("[*]", self.schemas(&old.rest(), &new.rest())).collect();
        for index in 0..before.len().max(after.len()) {
            let found = match before.get(index) {
                Some(schemas) => self.member(schemas, after.get(index)),
                None => here(Change::NewlyRequired),
            };
            changes.extend(under(&format!("[{index}]"), found));
        }
        changes
    }

    fn member(&mut self, old: &[&'s Value], new: Option<&Schemas<'s>>) -> Changes {
        new.map_or_else(|| here(Change::Removed), |new| self.schemas(old, new))
    }
}

fn describe(shapes: &[Shape<'_>]) -> String {
    let kinds = Vec::from_iter(shapes.iter().map(|shape| shape.kind).collect::<BTreeSet<_>>());
    match kinds.len() {
        0 => "nothing".to_owned(),
        6.. => "anything".to_owned(),
        _ => kinds.join(" or "),
    }
}
