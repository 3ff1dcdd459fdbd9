//! Webhook signatures, as Standard Webhooks defines them.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Error;

/// How far a request's time may be from ours. It bounds the reuse of a captured request.
const TOLERANCE_SECONDS: u64 = 300;

/// The secrets that a relay and a webhook share: one, or several while they are rotated.
///
/// ```
/// fn receive(headers: &[(&str, &str)], body: &[u8]) -> Result<sendoff::Received, sendoff::Error> {
///     let secrets: sendoff::Secrets = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIGEgc2FtcGxl".parse()?;
///     secrets.verify(headers.iter().copied(), body)?;
///     sendoff::Received::from_message(headers.iter().copied(), body)
/// }
/// assert!(matches!(receive(&[], b"{}"), Err(sendoff::Error::Unverified(_))));
/// ```
#[derive(Clone)]
pub struct Secrets(Vec<Hmac<Sha256>>);

/// Each is `whsec_` and base 64. Spaces, commas or line breaks separate them.
impl FromStr for Secrets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let key = |word: &str| {
            let bytes = BASE64_STANDARD.decode(word.strip_prefix("whsec_").unwrap_or(word)).ok()?;
            Hmac::new_from_slice(&bytes).ok().filter(|_| !bytes.is_empty())
        };
        let words = text.split([' ', ',', '\r', '\n']).filter(|word| !word.is_empty());
        let keys = words.map(key).collect::<Option<Vec<_>>>().filter(|keys| !keys.is_empty());
        keys.map(Self).ok_or_else(|| {
            Error::Invalid(
                "a signing key is whsec_ and base 64, such as `openssl rand -base64 32` gives".into(),
            )
        })
    }
}

impl Secrets {
    /// The value of `webhook-signature`, with a signature by each secret. `timestamp` is in Unix seconds.
    pub fn sign(&self, id: &str, timestamp: u64, body: &[u8]) -> String {
        let encode = |mac: Hmac<_>| format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        self.digests(id.as_bytes(), timestamp, body).map(encode).collect::<Vec<_>>().join(" ")
    }

    /// Checks that a holder of any of the secrets sent this body within five minutes of now.
    ///
    /// A signature covers the body and `webhook-id`, so a `ce-id` must agree with that. It covers no
    /// other header: to have the event's type signed too, use the `envelope` format and decode the body
    /// alone, with [`Received::from_envelope`](crate::Received::from_envelope).
    pub fn verify(
        &self,
        headers: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<[u8]>)>,
        body: &[u8],
    ) -> Result<(), Error> {
        let headers: Vec<_> = headers.into_iter().collect();
        let all = |wanted: &'static str| {
            let named = headers.iter().filter(move |(name, _)| name.as_ref().eq_ignore_ascii_case(wanted));
            named.map(|(_, value)| value.as_ref())
        };
        let [Some(id), Some(timestamp), Some(signatures)] =
            ["webhook-id", "webhook-timestamp", "webhook-signature"].map(|name| all(name).next())
        else {
            return Err(Error::Unverified("the request is not signed: give the relay's sink a secret"));
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let timestamp = (str::from_utf8(timestamp).ok().and_then(|text| text.parse::<u64>().ok()))
            .filter(|timestamp| timestamp.abs_diff(now) <= TOLERANCE_SECONDS)
            .ok_or(Error::Unverified(
                "the request's time is over five minutes from ours: check both clocks",
            ))?;
        let offered: Vec<_> = (signatures.split(|byte| *byte == b' '))
            .filter_map(|signature| BASE64_STANDARD.decode(signature.strip_prefix(b"v1,")?).ok())
            .collect();
        let is_offered = |mac: Hmac<_>| offered.iter().any(|tag| mac.clone().verify_slice(tag).is_ok());
        if !self.digests(id, timestamp, body).any(is_offered) {
            return Err(Error::Unverified(
                "no signature fits: check the secret, and pass the body unchanged",
            ));
        }
        // Other sinks use these, and decoding would let them replace what was signed.
        if ["sendoff-headers", "sendoff-encoding", "sendoff-escaping", "ce_specversion"]
            .into_iter()
            .any(|name| all(name).next().is_some())
        {
            return Err(Error::Unverified("the request has a header that no webhook is sent with"));
        }
        let decode = percent_encoding::percent_decode;
        match all("ce-id").chain(all("ce_id")).all(|claimed| decode(claimed).eq(decode(id))) {
            true => Ok(()),
            false => Err(Error::Unverified("the event's id is not the one that was signed")),
        }
    }

    fn digests(&self, id: &[u8], timestamp: u64, body: &[u8]) -> impl Iterator<Item = Hmac<Sha256>> {
        let middle = format!(".{timestamp}.");
        self.0.iter().map(move |key| key.clone().chain_update(id).chain_update(&middle).chain_update(body))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Secrets").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packed_headers_cannot_give_a_signed_request_another_id() {
        let secrets: Secrets = "whsec_bmV3".parse().unwrap();
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let (time, signature) = (now.to_string(), secrets.sign("e1", now, b"{}"));
        let signed = [("webhook-id", "e1"), ("webhook-timestamp", &time), ("webhook-signature", &signature)];
        assert!(secrets.verify(signed, b"{}").is_ok());
        let packed = [("Sendoff-Headers", r#"{"ce-id":"e2"}"#)];
        assert!(secrets.verify(signed.into_iter().chain(packed), b"{}").is_err());
    }

    #[test]
    fn only_a_fresh_and_unchanged_request_by_a_known_secret_passes() {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let verify = |known: &str, time: u64, claimed_id: &str, body: &[u8]| {
            let signature = "whsec_b2xk whsec_bmV3".parse::<Secrets>().unwrap().sign("a%2Eb", time, b"{}");
            let headers = [
                ("Webhook-Id", "a%2Eb"),
                ("webhook-timestamp", &time.to_string()),
                ("webhook-signature", &signature),
                ("ce-id", claimed_id),
            ];
            known.parse::<Secrets>().unwrap().verify(headers, body).map_err(|error| error.to_string())
        };
        for known in ["whsec_b2xk", "bmV3", "whsec_ZWxzZQ==,whsec_bmV3"] {
            assert_eq!(verify(known, now, "a.b", b"{}"), Ok(()));
        }
        for (result, reason) in [
            (verify("whsec_ZWxzZQ==", now, "a.b", b"{}"), "no signature fits"),
            (verify("whsec_bmV3", now, "a.b", b"{ }"), "no signature fits"),
            (verify("whsec_bmV3", now, "other", b"{}"), "event's id"),
            (verify("whsec_bmV3", now - 400, "a.b", b"{}"), "five minutes"),
            (verify("whsec_bmV3", now + 400, "a.b", b"{}"), "five minutes"),
        ] {
            assert!(result.unwrap_err().contains(reason), "{reason}");
        }
        assert!(["", "whsec_", "whsec_!"].iter().all(|text| text.parse::<Secrets>().is_err()));
    }
}
