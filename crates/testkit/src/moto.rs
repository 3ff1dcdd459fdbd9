//! moto, which stands in for S3, SQS and SNS.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::install;
use crate::port::Port;
use crate::process::{Launch, Process, Signal, command_without};
use crate::scratch::Scratch;
use crate::wait::DEADLINE;

pub const REGION: &str = "us-east-1";

/// The account that owns every queue and topic.
pub const ACCOUNT: &str = "123456789012";

const VERSION: &str = "5.2.7";

/// Its check for expired messages makes reading a queue take cubic time, and nothing here lives that long.
const PROGRAM: &str = "
from moto import server
from moto.sqs.models import SQSBackend
SQSBackend.is_message_valid_based_on_retention_period = lambda *_: True
server.main()";

/// It takes any credentials, and forgets everything when it ends.
pub struct Moto {
    _process: Process,
    port: Port,
    url: String,
    _dir: Scratch,
}

impl Moto {
    /// One for all tests of this process, which keep apart by the names of their buckets and queues.
    pub fn shared() -> &'static Self {
        static SERVER: OnceLock<Moto> = OnceLock::new();
        SERVER.get_or_init(Self::start)
    }

    pub fn start() -> Self {
        let (port, dir) = (Port::reserve(), Scratch::new("moto"));
        let url = format!("http://{}", port.address());
        let mut command = command_without(&["AWS_", "MOTO_"], python());
        command.args(["-c", PROGRAM, "--host", "127.0.0.1", "--port", &port.to_string()]);
        command.envs(variables(&url)).current_dir(&*dir);
        let mut process = Launch::new(&command, Signal::KILL).spawn(&dir.join("log"));
        process.wait_until_ready(|_| TcpStream::connect(port.address()).is_ok());
        Self { _process: process, port, url, _dir: dir }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The variables that give an AWS client dummy credentials, and keep it away from all but this server.
    pub fn env(&self) -> Vec<(&str, &str)> {
        variables(&self.url)
    }

    pub fn create_bucket(&self, name: &str) {
        self.request("s3", &format!("PUT /{name}"), &[], "");
    }

    /// The body of the answer to a `request` such as `GET /bucket/key`, which must succeed. It blocks.
    pub fn request(&self, service: &str, request: &str, headers: &[(&str, &str)], body: &str) -> Vec<u8> {
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        // The credential's scope tells moto which service is meant. Nothing checks the signature.
        let message = format!(
            "{request} HTTP/1.0\r\nHost: {}\r\nContent-Length: {}\r\n{headers}\
            Authorization: AWS4-HMAC-SHA256 Credential=testing/20200101/{REGION}/{service}/aws4_request, \
            SignedHeaders=host, Signature=0\r\n\r\n{body}",
            self.address(),
            body.len()
        );
        let mut answer = Vec::new();
        let mut exchange = || {
            let mut stream = TcpStream::connect(self.address())?;
            stream.set_read_timeout(Some(DEADLINE))?;
            stream.write_all(message.as_bytes())?;
            stream.read_to_end(&mut answer)
        };
        exchange().expect("talk to moto");
        let succeeded = answer.get("HTTP/1.1 ".len()) == Some(&b'2');
        assert!(succeeded, "moto answered {request} with {}", String::from_utf8_lossy(&answer));
        let head = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").expect("an HTTP answer");
        answer.split_off(head + 4)
    }
}

fn variables(endpoint: &str) -> Vec<(&str, &str)> {
    vec![
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ALLOW_HTTP", "true"),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "testing"),
        ("AWS_SECRET_ACCESS_KEY", "testing"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]
}

/// The Python that has moto, and with it AWS's own botocore.
pub fn python() -> PathBuf {
    let moto = format!("moto[s3,sqs,sns]=={VERSION}");
    install::python(&[&moto, "flask", "flask-cors"]).unwrap().bin.join("python")
}
