//! Drives a headless Chromium through ChromeDriver, for the tests of the dashboard.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fantoccini::{Client, ClientBuilder, Locator, wd::WebDriverCompatibleCommand};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::{Value, json};
use skerry_sandbox::{Launch, Process, port};
use url::Url;

use super::{RUNTIME, Skerry, eventually, node_file};

const SERIOUS_VIOLATIONS: &str = "
    const { violations } = await axe.run({ resultTypes: ['violations'], preload: false });
    return violations
        .filter(({ impact }) => impact === 'serious' || impact === 'critical')
        .map(({ nodes: [first] }) => `${first.html}: ${first.failureSummary}`)";

/// A command of the Chrome DevTools Protocol.
#[derive(Debug)]
struct DevTools(Value);

impl WebDriverCompatibleCommand for DevTools {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/goog/cdp/execute", session.unwrap()))
    }

    fn method_and_body(&self, _: &Url) -> (http::Method, Option<String>) {
        (http::Method::POST, Some(self.0.to_string()))
    }
}

/// A browser with one window. Dropping it closes the browser and stops ChromeDriver.
pub struct Browser {
    session: Client,
    home: PathBuf,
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
            "--force-prefers-reduced-motion",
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
                home: home.into(),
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

    /// Waits for a button within `scope` that says exactly `label` and is enabled, and clicks it.
    #[track_caller]
    pub fn click_button(&self, scope: &str, label: &str) {
        let script = format!(
            "const all = [...document.querySelectorAll({})];
             const button = all.find(button => button.innerText === {} && !button.disabled);
             button?.focus();
             button?.click();
             return button ? null : document.body.innerText",
            json!(format!("{scope} button")),
            json!(label),
        );
        eventually(Value::Null, || self.run(&script));
    }

    /// Opens a view, such as `clusters/a`, of the dashboard that is open.
    pub fn go(&self, view: &str) {
        self.run(&format!("location.hash = {}", json!(format!("/{view}"))));
    }

    /// Opens a view with a link that signs in with `token`.
    pub fn sign_in(&self, skerry: &Skerry, token: &str, view: &str) {
        let address = skerry.config()["addresses"][0].take();
        self.open(&format!(
            "http://{}/#/?token={token}",
            address.as_str().unwrap()
        ));
        eventually(json!(token), || {
            self.run("return localStorage.getItem('skerry.token')")
        });
        self.await_text(".top button[title^='Signed in as']", "Sign out");
        self.go(view);
    }

    /// Checks the page at a phone's, a tablet's and a laptop's width, in both themes: nothing is off
    /// the screen, and axe finds nothing serious. With `SKERRY_SCREENSHOTS` set, it saves pictures.
    #[track_caller]
    pub fn assert_usable(&self, name: &str) {
        eventually(json!(null), || {
            self.run("return document.querySelector('.loading, .stale')?.outerHTML")
        });
        let axe = fs::read_to_string(node_file("node_modules/axe-core/axe.min.js")).unwrap();
        if self.run("return 'axe' in window") == false {
            self.run(&axe);
        }
        let takes_pictures = std::env::var_os("SKERRY_SCREENSHOTS").is_some();
        for (width, theme) in [
            (390, "dark"),
            (390, "light"),
            (768, "light"),
            (768, "dark"),
            (1280, "dark"),
            (1280, "light"),
        ] {
            self.run(&format!(
                "document.documentElement.dataset.theme = '{theme}'"
            ));
            self.set_viewport(width, 900);
            let overflow = self.run("return document.documentElement.scrollWidth - innerWidth");
            assert!(
                overflow.as_i64() <= Some(0),
                "{name} is {overflow} px too wide at {width}"
            );
            // axe is slow, and these two have each theme and each layout.
            if takes_pictures || matches!((width, theme), (390, "dark") | (1280, "light")) {
                assert_eq!(
                    self.run(SERIOUS_VIOLATIONS),
                    json!([]),
                    "{name} at {width}, {theme}"
                );
            }
            if takes_pictures {
                let height = self.run("return document.documentElement.scrollHeight");
                self.set_viewport(width, height.as_u64().unwrap().min(2400));
                let picture = RUNTIME.block_on(self.session.screenshot()).unwrap();
                fs::write(
                    self.home.join(format!("{name}-{width}-{theme}.png")),
                    picture,
                )
                .unwrap();
            }
        }
    }

    /// A window cannot be as narrow as a phone, so this goes through Chromium's own protocol.
    fn set_viewport(&self, width: u64, height: u64) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        let command =
            DevTools(json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}));
        RUNTIME.block_on(self.session.issue_cmd(command)).unwrap();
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
