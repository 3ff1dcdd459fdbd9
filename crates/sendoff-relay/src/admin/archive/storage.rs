//! Where archive files live. Object stores take their credentials from the usual variables.

use url::Url;

use crate::{Error, Result, unknown_word};

const SCHEMES: &[&str] = &["file", "s3", "gs", "az"];

/// The stored form of a folder or URL that a user gave; None for `none`.
pub(crate) fn location(given: &str) -> Result<Option<String>> {
    let url = match Url::parse(given) {
        _ if given == "none" => return Ok(None),
        Ok(url) if url.scheme() != "file" => url,
        _ => {
            let folder = given.strip_prefix("file://").or(given.strip_prefix("file:")).unwrap_or(given);
            let url = std::path::absolute(folder).ok().and_then(|folder| Url::from_file_path(folder).ok());
            url.ok_or_else(|| Error::invalid("an archive is a folder, or a URL such as s3://bucket/prefix"))?
        }
    };
    if !SCHEMES.contains(&url.scheme()) {
        return Err(Error::invalid(unknown_word("kind of archive", url.scheme(), SCHEMES)));
    }
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(Error::invalid(
            "the archive's URL is stored in the database; put credentials and options in the environment",
        ));
    }
    Ok(Some(url.as_str().trim_end_matches('/').into()))
}

#[cfg(feature = "archive")]
pub(super) use enabled::{get, put};

#[cfg(feature = "archive")]
mod enabled {
    use object_store::local::LocalFileSystem;
    use object_store::path::Path;
    use object_store::{ObjectStore, ObjectStoreExt};

    use super::*;

    fn open(
        location: &str,
        name: &str,
    ) -> Result<(Box<dyn ObjectStore>, Path), Box<dyn std::error::Error + Send + Sync>> {
        let url = Url::parse(&format!("{location}/{name}"))?;
        if url.scheme() == "file" {
            return Ok((Box::new(LocalFileSystem::new().with_fsync(true)), Path::from_url_path(url.path())?));
        }
        crate::tls::provider();
        let is_ours =
            |name: &str| ["AWS_", "GOOGLE_", "AZURE_"].iter().any(|prefix| name.starts_with(prefix));
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let options = variables
            .filter(|(name, _)| is_ours(name))
            .map(|(name, value)| (name.to_ascii_lowercase(), value));
        Ok(object_store::parse_url_opts(&url, options)?)
    }

    fn failure(verb: &str, location: &str, cause: impl std::fmt::Display) -> Error {
        Error::failed(format!("cannot {verb} the archive {location}: {cause}"))
    }

    pub async fn put(location: &str, name: &str, bytes: Vec<u8>) -> Result<()> {
        let (store, path) = open(location, name).map_err(|error| failure("open", location, error))?;
        store.put(&path, bytes.into()).await.map(drop).map_err(|error| failure("write to", location, error))
    }

    pub async fn get(location: &str, name: &str) -> Result<Vec<u8>> {
        let (store, path) = open(location, name).map_err(|error| failure("open", location, error))?;
        let bytes = async { store.get(&path).await?.bytes().await }.await;
        bytes.map(Vec::from).map_err(|error| match error {
            object_store::Error::NotFound { .. } => {
                Error::not_found(format!("the archive file {location}/{name} is gone"))
            }
            error => failure("read", location, error),
        })
    }
}

/// Without the feature nothing can be archived, and so nothing is deleted.
#[cfg(not(feature = "archive"))]
pub(super) async fn put(location: &str, name: &str, _: Vec<u8>) -> Result<()> {
    get(location, name).await.map(drop)
}

#[cfg(not(feature = "archive"))]
pub(super) async fn get(location: &str, _: &str) -> Result<Vec<u8>> {
    Err(Error::failed(format!("the archive {location} needs a build with the `archive` feature")))
}
