//! Drives a headless Chromium through ChromeDriver, for the tests of the dashboard.

use std::path::Path;

use fantoccini::{Client, ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use skerry_sandbox::{Launch, Process, port};

use super::{RUNTIME, eventually};

/// A browser with one window. Dropping it closes the browser and stops ChromeDriver.
pub struct Browser {
    session: Client,
    _driver: Process,
}

impl Browser {
    /// Starts a browser. ChromeDriver's log goes in `home`.
    pub fn start(home: &Path) -> Self {
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--window-size=1440,1000",
        ];
        if rustix::process::geteuid().is_root() {
            flags.push("--no-sandbox");
        }
        let capabilities = json!({"goog:chromeOptions": {"args": flags}})
            .as_object()
            .unwrap()
            .clone();
        let program = which::which("chromedriver")
            .expect("these tests need Chromium, and chromedriver on PATH");
        RUNTIME.block_on(async {
            let port = port::free().unwrap();
            let launch = Launch::new(program, home.join("chromedriver.log"))
                .args([format!("--port={}", port.port())]);
            let mut driver = launch.start().unwrap();
            driver
                .until_ready(|| async { tokio::net::TcpStream::connect(port).await.is_ok() })
                .await
                .unwrap();
            let mut builder = ClientBuilder::new(HttpConnector::new());
            let session = builder
                .capabilities(capabilities)
                .connect(&format!("http://{port}"))
                .await
                .unwrap();
            Self {
                session,
                _driver: driver,
            }
        })
    }

    pub fn open(&self, url: &str) {
        RUNTIME.block_on(self.session.goto(url)).unwrap();
    }

    /// Runs the body of a function in the page, and waits for what it returns.
    pub fn run(&self, script: &str) -> Value {
        RUNTIME
            .block_on(self.session.execute(script, Vec::new()))
            .unwrap()
    }

    /// The visible text of all the elements that match, with each run of white space as one space.
    pub fn text(&self, selector: &str) -> String {
        let all = format!("[...document.querySelectorAll({})]", json!(selector));
        let text = self.run(&format!(
            "return {all}.map(node => node.innerText).join(' ')"
        ));
        let words: Vec<&str> = text.as_str().unwrap().split_whitespace().collect();
        words.join(" ")
    }

    /// Waits until the text of the elements that match contains `expected`.
    #[track_caller]
    pub fn await_text(&self, selector: &str, expected: &str) {
        eventually(Ok::<_, String>(expected), || {
            let seen = self.text(selector);
            if seen.contains(expected) {
                Ok(expected)
            } else {
                Err(seen)
            }
        });
    }

    /// Waits for an element to appear, and clicks it.
    pub fn click(&self, selector: &str) {
        RUNTIME.block_on(async {
            let element = self.session.wait().for_element(Locator::Css(selector));
            element.await.unwrap().click().await.unwrap();
        });
    }

    /// Types into the element that has the focus. A newline is Enter.
    pub fn press(&self, keys: &str) {
        RUNTIME
            .block_on(async { self.session.active_element().await?.send_keys(keys).await })
            .unwrap();
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = RUNTIME.block_on(self.session.clone().close());
    }
}
