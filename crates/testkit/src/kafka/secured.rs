//! A broker with TLS and SASL.

use std::net::SocketAddr;

use super::{Kafka, Listener, Node};
use crate::Certificates;

impl Kafka {
    /// A broker that creates no topic by itself, with three more [listeners](Self::listener):
    ///
    /// - `MUTUAL`: TLS that demands a client certificate.
    /// - `SASL`: TLS, then PLAIN or SCRAM for this user, or OAUTHBEARER with an unsigned token.
    /// - `OPEN`: OAUTHBEARER without TLS.
    pub fn start_secured(files: &Certificates, user: &str, password: &str) -> Self {
        let module =
            |name, options| format!("org.apache.kafka.common.security.{name}LoginModule required {options};");
        let plain = module("plain.Plain", format!("user_{user}={password:?}"));
        let scram = module("scram.Scram", String::new());
        let oauth = module("oauthbearer.OAuthBearer", "unsecuredLoginStringClaim_sub=\"broker\"".into());
        let (key, authority) = (files.path("server.pem"), files.path("ca.crt"));
        let settings: &[(&str, &str)] = &[
            ("auto.create.topics.enable", "false"),
            ("ssl.keystore.type", "PEM"),
            ("ssl.keystore.location", &key),
            ("ssl.truststore.type", "PEM"),
            ("ssl.truststore.location", &authority),
            ("listener.name.mutual.ssl.client.auth", "required"),
            ("listener.name.sasl.sasl.enabled.mechanisms", "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER"),
            ("listener.name.sasl.plain.sasl.jaas.config", &plain),
            ("listener.name.sasl.scram-sha-256.sasl.jaas.config", &scram),
            ("listener.name.sasl.scram-sha-512.sasl.jaas.config", &scram),
            ("listener.name.sasl.oauthbearer.sasl.jaas.config", &oauth),
            ("listener.name.open.sasl.enabled.mechanisms", "OAUTHBEARER"),
            ("listener.name.open.oauthbearer.sasl.jaas.config", &oauth),
            // Ends a session when its token does.
            ("connections.max.reauth.ms", "600000"),
        ];
        let users = [256, 512].map(|bits| format!("SCRAM-SHA-{bits}=[name={user},password={password}]"));
        let format_args = &["--add-scram", &users[0], "--add-scram", &users[1]];
        let mut node = Node { settings, format_args, ..Node::plain(1) };
        let listeners = [("MUTUAL", "SSL"), ("SASL", "SASL_SSL"), ("OPEN", "SASL_PLAINTEXT")];
        node.listeners.extend(listeners.map(|(name, protocol)| Listener::new(name, protocol)));
        node.start_alone()
    }

    pub fn listener(&self, name: &str) -> SocketAddr {
        self.listeners.iter().find(|listener| listener.name == name).expect("such a listener").port.address()
    }
}
