use std::io::ErrorKind;
use std::time::Duration;

use testkit::{Answer, Delivery, Proxy, Webhook, eventually_eq};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

async fn post(proxy: &Proxy, id: &str) -> TcpStream {
    let mut stream = TcpStream::connect(proxy.address()).await.unwrap();
    let request =
        format!("POST / HTTP/1.1\r\nconnection: close\r\nce-id: {id}\r\ncontent-length: 2\r\n\r\nhi");
    stream.write_all(request.as_bytes()).await.unwrap();
    stream
}

async fn reply(mut stream: TcpStream) -> String {
    let mut reply = String::new();
    if let Err(error) = stream.read_to_string(&mut reply).await {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset);
    }
    reply
}

#[tokio::test]
async fn the_webhook_follows_its_script() {
    let webhook = Webhook::start();
    let proxy = Proxy::start(webhook.address());
    webhook.answer(|request| match request.id() {
        "busy" => Answer::status(429).header("retry-after", "3"),
        "hung" => Answer::never(),
        _ => Answer::ok().after(Duration::from_millis(1)),
    });
    let hung = post(&proxy, "hung").await;
    eventually_eq("the first request arrives", 1, async || webhook.requests().len()).await;
    let busy = reply(post(&proxy, "busy").await).await;
    assert!(busy.starts_with("HTTP/1.1 429") && busy.contains("retry-after: 3"), "{busy}");
    assert!(reply(post(&proxy, "fine").await).await.starts_with("HTTP/1.1 200"));
    proxy.cut();
    assert_eq!(reply(hung).await, "");

    assert_eq!(
        webhook.requests().iter().map(|request| request.accepted).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert_eq!(webhook.deliveries(), [Delivery::new("fine", "hi")]);
}

#[tokio::test]
async fn the_proxy_fails_and_recovers() {
    let webhook = Webhook::start();
    let proxy = Proxy::start(webhook.address());
    proxy.swallow();
    let swallowed = post(&proxy, "swallowed").await;
    proxy.refuse();
    assert_eq!(reply(swallowed).await, "");
    assert_eq!(TcpStream::connect(proxy.address()).await.unwrap_err().kind(), ErrorKind::ConnectionRefused);

    proxy.restore();
    proxy.swallow_replies();
    let unanswered = post(&proxy, "unanswered").await;
    eventually_eq("the request gets through", 1, async || webhook.accepted().len()).await;
    proxy.cut();
    assert_eq!(reply(unanswered).await, "");

    proxy.restore();
    assert!(reply(post(&proxy, "restored").await).await.starts_with("HTTP/1.1 200"));
    assert_eq!(webhook.deliveries(), ["unanswered", "restored"].map(|id| Delivery::new(id, "hi")));
}
