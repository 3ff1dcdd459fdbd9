//! `table.expand.json.payload`: a schema is guessed from the payload, which is then cut to fit it.

use serde::Deserialize;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::Debezium;
use super::datum::{Datum, Schema};

const MAX_DEPTH: usize = 200;

/// None where the payload goes as the text that it is. An error where Debezium would stop.
pub(super) fn expand(
    text: &str,
    column: &str,
    options: &Debezium,
) -> Result<Option<(Datum<'static>, Schema)>, String> {
    // What follows the first value is not looked at.
    let json = text
        .starts_with(['{', '['])
        .then(|| <&RawValue>::deserialize(&mut serde_json::Deserializer::from_str(text)));
    let Some(json) = json.and_then(Result::ok).and_then(|json| parse(json.get(), 0)) else { return Ok(None) };
    let Ok(schema) = infer(&json, column, options) else { return Ok(None) };
    let unfit = |what| format!("table.expand.json.payload cannot take {what}; Debezium would stop here");
    let (Datum::Struct(_), Some(schema)) = (&json, schema) else {
        return Err(unfit("an array as the whole payload"));
    };
    let datum = fit(json, &schema)
        .ok_or_else(|| unfit("a number past 64 bits, or a member whose type varies in an array"))?;
    Ok(Some((datum, schema)))
}

/// An object's members in their order, which the usual map forgets.
struct Members;

impl<'de> Visitor<'de> for Members {
    type Value = Vec<(String, &'de RawValue)>;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let (mut members, mut places) = (Self::Value::new(), std::collections::HashMap::new());
        while let Some((name, value)) = entries.next_entry::<String, _>()? {
            match *places.entry(name.clone()).or_insert(members.len()) {
                place if place < members.len() => members[place].1 = value,
                _ => members.push((name, value)),
            }
        }
        Ok(members)
    }
}

/// An integer past 64 bits becomes a double that is no number, so that it fits no schema.
fn parse(json: &str, depth: usize) -> Option<Datum<'static>> {
    let inner = |json: &RawValue| parse(json.get(), depth + 1);
    Some(match json.as_bytes().first().filter(|_| depth < MAX_DEPTH)? {
        b'{' => {
            let members =
                serde::Deserializer::deserialize_map(&mut serde_json::Deserializer::from_str(json), Members)
                    .ok()?;
            Datum::Struct(
                members
                    .into_iter()
                    .map(|(name, value)| Some((name, inner(value)?)))
                    .collect::<Option<_>>()?,
            )
        }
        b'[' => Datum::List(
            serde_json::from_str::<Vec<&RawValue>>(json)
                .ok()?
                .into_iter()
                .map(inner)
                .collect::<Option<_>>()?,
        ),
        b'"' => Datum::Text(serde_json::from_str::<String>(json).ok()?.into()),
        b'n' => Datum::Null,
        b't' | b'f' => Datum::Bool(json == "true"),
        _ if json.contains(['.', 'e', 'E']) => Datum::Double(json.parse().ok()?),
        _ => json.parse().map_or(Datum::Double(f64::NAN), Datum::Int),
    })
}

/// An array has elements of several types, or of none.
struct Mixed;

/// None for what is left out.
fn infer(json: &Datum, path: &str, options: &Debezium) -> Result<Option<Schema>, Mixed> {
    let plain = |kind| Schema::new(kind, true);
    Ok(Some(match json {
        Datum::Null if !options.keeps_nulls => return Ok(None),
        Datum::Null | Datum::Bytes(_) => plain("bytes"),
        Datum::Bool(_) => plain("boolean"),
        Datum::Int(number) => plain(if i32::try_from(*number).is_ok() { "int32" } else { "int64" }),
        Datum::Double(_) => plain("double"),
        Datum::Text(_) => plain("string"),
        Datum::List(items) if items.is_empty() && !options.keeps_empty_arrays => return Ok(None),
        Datum::List(items) if items.is_empty() => {
            Schema { items: Some(plain("string").into()), ..plain("array") }
        }
        Datum::List(items) => {
            Schema { items: Some(infer_items(items, path, options)?.into()), ..plain("array") }
        }
        Datum::Struct(members) => {
            let mut fields = Vec::new();
            for (name, value) in members {
                fields.extend(
                    infer(value, &format!("{path}.{name}"), options)?.map(|schema| (name.clone(), schema)),
                );
            }
            Schema { fields, name: Some(path.into()), ..plain("struct") }
        }
    }))
}

/// Objects that differ get the union of their members, though only at their top level, and may not be null.
fn infer_items(items: &[Datum], path: &str, options: &Debezium) -> Result<Schema, Mixed> {
    let mut present = items.iter().filter(|item| !matches!(item, Datum::Null));
    let first = present.next().unwrap_or(&Datum::Null);
    let mut schema = infer(first, path, options)?.ok_or(Mixed)?;
    for item in present {
        if matches!((first, item), (Datum::List(_), Datum::List(_))) {
            continue;
        }
        let other = infer(item, path, options)?.filter(|other| other.kind == schema.kind).ok_or(Mixed)?;
        schema.optional &= other == schema;
        for (name, field) in other.fields {
            match schema.fields.iter_mut().find(|known| known.0 == name) {
                None => schema.fields.push((name, field)),
                Some(known) if known.1.kind == "bytes" => known.1 = field,
                Some(_) => {}
            }
        }
    }
    Ok(schema)
}

fn fit(json: Datum<'static>, schema: &Schema) -> Option<Datum<'static>> {
    match (json, schema.kind) {
        (Datum::Null, _) if !schema.optional => None,
        (Datum::Struct(members), "struct") => {
            let mut members: std::collections::HashMap<_, _> = members.into_iter().collect();
            let member = |(name, schema): &(String, Schema)| {
                Some((name.clone(), fit(members.remove(name).unwrap_or(Datum::Null), schema)?))
            };
            schema.fields.iter().map(member).collect::<Option<_>>().map(Datum::Struct)
        }
        (Datum::List(items), "array") => items
            .into_iter()
            .map(|item| fit(item, schema.items.as_ref()?))
            .collect::<Option<_>>()
            .map(Datum::List),
        (Datum::Int(number), kind) => (kind == if i32::try_from(number).is_ok() { "int32" } else { "int64" })
            .then_some(Datum::Int(number)),
        (Datum::Double(number), "double") if !number.is_nan() => Some(Datum::Double(number)),
        (json @ Datum::Null, _) | (json @ Datum::Bool(_), "boolean") | (json @ Datum::Text(_), "string") => {
            Some(json)
        }
        _ => None,
    }
}
