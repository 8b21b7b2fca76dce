//! Tests `skerry login` and the dashboard's sign-in against a real OpenID Connect provider.

use std::{
    fs::{self, File},
    process::Command,
};

use serde_json::{Value, json};
use skerry_sandbox::{Launch, Process, port};

use crate::harness::{browser::Browser, served::http_get, *};

/// Starts a provider that knows one client, and returns its issuer.
fn start_provider(skerry: &Skerry, client: &Value) -> (Process, String) {
    let port = port::free().unwrap().port().to_string();
    let issuer = format!("http://127.0.0.1:{port}");
    let launch = Launch::new("node", skerry.home.join("provider.log"))
        .args([node_file("provider.js")])
        .args([port, client.to_string()]);
    let process = RUNTIME.block_on(async { launch.start() }).unwrap();
    eventually(true, || http_get(&format!("{issuer}/jwks")).is_some());
    (process, issuer)
}

/// Fills in the provider's two pages.
fn sign_in_at_provider(browser: &Browser, user: &str) {
    browser.click("[name=login]");
    browser.press(&format!("{user}\tpassword\n"));
    browser.click_button("form", "Continue");
}

#[test]
fn the_dashboard_signs_in_at_the_provider_comes_back_to_its_view_and_stays_signed_in() {
    let skerry = Skerry::bare("provider", database());
    let address = port::free().unwrap().to_string();
    let home = format!("http://{address}/");
    let (provider, issuer) = start_provider(
        &skerry,
        &json!({"client_secret": "s3cr=t", "redirect_uris": [home]}),
    );
    fs::write(skerry.home.join("client-secret"), "s3cr=t\r\n").unwrap();
    let flags =
        "--oidc-audience skerry --oidc-user-claim email --oidc-client-secret-file client-secret";
    let served = skerry.launch_at(address, &format!("all --oidc-issuer {issuer} {flags}"));
    eventually(Some(200), || served.probe("readyz"));
    skerry.point_at([&served]);
    skerry.ok("binding set group:on-call --role viewer:*");

    let browser = Browser::start(&skerry.home);
    browser.open(&format!("{home}?code=stolen&state=another"));
    browser.await_text("[role=alert]", "this sign-in was not started in this tab");
    browser.await_text("button", "Sign in at");
    browser.assert_usable("sign-in");
    browser.go("clusters?q=eu");
    browser.click("button.primary");
    sign_in_at_provider(&browser, "dev");
    browser.await_text("main", "No cluster matches.");
    assert_eq!(
        browser.run("return location.href"),
        format!("{home}#/clusters?q=eu")
    );
    browser.await_text(
        ".top button[title='Signed in as user:dev@example.com']",
        "Sign out",
    );

    // The provider would end the session if a refresh token were used twice.
    browser.run("window.before = document.querySelector('main')");
    let token = || browser.run("return localStorage.getItem('skerry.token')");
    for _ in 0..2 {
        let before = token();
        eventually(true, || token() != before);
        assert!(token().is_string());
    }
    assert_eq!(
        browser.run("return before.isConnected"),
        true,
        "the view is not made anew"
    );
    drop(provider);
    eventually(true, || served.log().contains("cannot sign a user in"));
    assert!(
        token().is_string(),
        "an outage of the provider signs nobody out"
    );
    browser.click_button(".top", "Sign out");
    assert_eq!(
        browser.run("return localStorage.getItem('skerry.renewal')"),
        json!(null)
    );
}

#[test]
fn login_signs_one_of_several_installations_in_and_renews_its_token() {
    let skerry = Skerry::bare("login", database());
    let port = port::free().unwrap().port();
    let redirect = format!("http://127.0.0.1:{port}/callback");
    let client = json!({"token_endpoint_auth_method": "none", "redirect_uris": [redirect]});
    let (_provider, issuer) = start_provider(&skerry, &client);
    let served = skerry.serve_all(&format!("--oidc-issuer {issuer} --oidc-audience skerry"));
    skerry.ok("binding set group:on-call --role editor:shop");
    let command = |words: &str| -> Command {
        let mut command = program();
        command
            .env_remove("SKERRY_CONFIG")
            .env("HOME", &skerry.home);
        command.current_dir(&skerry.home).args(words.split(' '));
        command
    };
    let run = |words: &str| finish(&mut command(words), "");

    run("config add local --from config.yaml").unwrap();
    run(&format!("config add prod --address {}", served.public)).unwrap();
    assert_says(
        run("config add prod --address a:1").unwrap_err(),
        "remove it first",
    );
    assert_says(
        run("config add bad --address https://a").unwrap_err(),
        "host:port",
    );
    assert_eq!(run("whoami").unwrap(), "admin has admin\n");
    assert_says(run("login").unwrap_err(), "has a token");
    run("config use-context prod").unwrap();
    assert_says(run("config list").unwrap(), "*        prod");
    assert_says(run("whoami").unwrap_err(), "run `skerry login`");

    let printed = skerry.home.join("login.log");
    let mut login = command(&format!("login --no-browser --port {port}"));
    let mut login = Daemon(
        login
            .stderr(File::create(&printed).unwrap())
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap(),
    );
    let url = || {
        let printed = fs::read_to_string(&printed).unwrap();
        let (url, _) = printed[printed.find(&issuer)?..].split_once('\n')?;
        Some(url.to_owned())
    };
    eventually(true, || url().is_some());
    assert_says(url().unwrap(), "code_challenge_method=S256");
    assert_eq!(
        http_get(&format!("{redirect}?code=stolen&state=another"))
            .unwrap()
            .0,
        400
    );
    let browser = Browser::start(&skerry.home);
    browser.open(&url().unwrap());
    sign_in_at_provider(&browser, "dev");
    browser.await_text("body", "go back to the terminal");
    assert!(login.0.wait().unwrap().success());
    drop(browser);

    let session = || fs::read(skerry.home.join(".skerry/installations/prod.yaml.session")).unwrap();
    for _ in 0..2 {
        let before = session();
        eventually(true, || {
            std::thread::scope(|scope| {
                for _ in 0..3 {
                    scope
                        .spawn(|| assert_eq!(run("whoami").unwrap(), "user:dev has editor:shop\n"));
                }
            });
            session() != before
        });
    }
    assert_eq!(
        run("whoami --installation local").unwrap(),
        "admin has admin\n"
    );
    run("logout").unwrap();
    assert_says(run("whoami").unwrap_err(), "run `skerry login`");
    run("config remove prod").unwrap();
    assert_says(run("whoami").unwrap_err(), "there is no");
}
