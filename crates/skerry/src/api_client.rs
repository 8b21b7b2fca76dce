//! The command line's client of Skerry's API. It retries a call on the next configured address when
//! a replica is down or overloaded, and reads listings page by page.
//!
//! A replica here is one of Skerry's server processes. Any of them answers any call.

use std::{
    cell::Cell,
    error::Error,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow};
use skerry_api::{
    client::{self, Bearer, Client},
    resource, v1,
};
use skerry_model::{AppId, Violation};
use tonic::{Code, Response, Status, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{
    args::Global,
    client_config::{Config, split_address},
    session::{Session, SessionFile},
};

/// How long a call is retried once some replica has answered. A service can restart in this time.
const RETRY_TIMEOUT: Duration = Duration::from_secs(20);
/// How long a call is retried while no replica has ever answered. It is short, because Skerry is
/// then most likely not running.
const CONNECT_RETRY_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause between two attempts at a call.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// How much sooner each address is probed than the next, so that earlier addresses are preferred.
const PROBE_STAGGER: Duration = Duration::from_millis(200);
/// How many items each request of a listing asks for.
pub const PAGE_SIZE: i32 = 1000;

/// Connections to every configured address, of which one is in use at a time.
pub struct ApiClient {
    addresses: Vec<String>,
    /// One client for each of `addresses`, in the same order.
    clients: Vec<Client>,
    /// The index of the address that the next call goes to.
    current: Cell<usize>,
    /// Whether any replica has answered a call, which shows that Skerry is running.
    answered: Cell<bool>,
    /// Holds the token, if the config file does not.
    session: Option<SessionFile>,
}

/// A call that the server rejected or did not answer in time, and that is not retried.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: Code,
    pub message: String,
    /// The fields of the request that were invalid, if that was the reason.
    pub violations: Vec<Violation>,
}

impl From<&Status> for ApiError {
    fn from(status: &Status) -> Self {
        Self {
            code: status.code(),
            message: status.message().into(),
            violations: client::violations(status),
        }
    }
}

impl ApiClient {
    /// Creates a client from the config file and the options that the command line gives.
    pub fn open(global: &Global) -> Result<Self> {
        let config = Config::load(&global.config_path()?)?;
        let mut api = Self::new(&config)?;
        for client in &mut api.clients {
            client.bearer.caller_options.takes_over = global.take_over;
        }
        Ok(api)
    }

    /// Creates a client. No connection is made until the first call.
    pub fn new(config: &Config) -> Result<Self> {
        let bearer = Bearer::new(config.token.trim())
            .context("the token has characters that cannot be sent")?;
        let mut clients = Vec::new();
        for address in &config.addresses {
            split_address(address)?;
            let endpoint = client::endpoint(address, config.tls_for(address)?)
                .with_context(|| format!("cannot use {address}"))?;
            clients.push(Client {
                channel: endpoint.connect_lazy(),
                bearer: bearer.clone(),
            });
        }
        Ok(Self {
            addresses: config.addresses.clone(),
            clients,
            current: Cell::new(0),
            answered: Cell::new(false),
            session: config.session.clone(),
        })
    }

    /// The underlying gRPC clients, one for each address.
    pub fn into_clients(self) -> Vec<Client> {
        self.clients
    }

    /// The address of the replica that answered last.
    pub fn address(&self) -> &str {
        &self.addresses[self.current.get()]
    }

    /// Switches to the first replica that passes a health check. Without this, a replica that hangs
    /// would cost every command a long timeout.
    async fn select_ready_replica(&self) {
        let probes = self.clients.iter().enumerate().map(|(index, client)| {
            Box::pin(async move {
                tokio::time::sleep(PROBE_STAGGER * index as u32).await;
                if is_ready(client.channel.clone()).await {
                    Ok(index)
                } else {
                    Err(())
                }
            })
        });
        if let Ok((first, _)) = futures::future::select_ok(probes).await {
            self.current.set(first);
        }
    }

    /// Makes a call as the user.
    pub async fn call<T>(
        &self,
        call: impl AsyncFn(Client) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        let session_bearer = self.session_bearer().await?;
        self.call_with_retries(async |mut client: Client| {
            if let Some(bearer) = &session_bearer {
                client.bearer.authorization = bearer.authorization.clone();
            }
            call(client).await
        })
        .await
    }

    /// Returns the ID token of `skerry login`, if that is in use. One that is about to expire is
    /// replaced first.
    async fn session_bearer(&self) -> Result<Option<Bearer>> {
        let Some(file) = &self.session else {
            return Ok(None);
        };
        let mut session = file.read(&self.addresses)?;
        if session.needs_refresh() {
            session = self.refresh_session(file).await?;
        }
        Ok(Some(Bearer::new(&session.id_token)?))
    }

    async fn refresh_session(&self, file: &SessionFile) -> Result<Session> {
        let _lock = file.lock().await?;
        let session = file.read(&self.addresses)?;
        if !session.needs_refresh() {
            return Ok(session);
        }
        let request = v1::RefreshSessionRequest {
            refresh_token: session.refresh_token,
        };
        let refreshed = self
            .call_with_retries(async |client| {
                client.sign_in().refresh_session(request.clone()).await
            })
            .await;
        let tokens = match refreshed {
            Err(error) if error_code(&error) == Some(Code::Unauthenticated) => {
                return Err(error.context("your session has ended; run `skerry login`"));
            }
            other => other?,
        };
        let session = Session::new(&self.addresses, tokens);
        file.write(&session)?;
        Ok(session)
    }

    /// Makes a call, and retries it on each address in turn while the connection fails or the
    /// server is unavailable or overloaded. That is safe because every call may be repeated.
    pub async fn call_with_retries<T>(
        &self,
        call: impl AsyncFn(Client) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        let started = Instant::now();
        let mut attempts = 0;
        if !self.answered.get() && self.clients.len() > 1 {
            self.select_ready_replica().await;
        }
        loop {
            let status = match call(self.clients[self.current.get()].clone()).await {
                Ok(response) => {
                    self.answered.set(true);
                    return Ok(response.into_inner());
                }
                Err(status) => status,
            };
            match connection_error(&status) {
                Some(cause) if cause.is::<tonic::TimeoutExpired>() => {
                    return Err(self.deadline_exceeded().into());
                }
                Some(_) => {}
                None if matches!(status.code(), Code::Unavailable | Code::ResourceExhausted) => {
                    self.answered.set(true);
                }
                None => return Err(ApiError::from(&status).into()),
            }
            attempts += 1;
            let retry_timeout = if self.answered.get() {
                RETRY_TIMEOUT
            } else {
                CONNECT_RETRY_TIMEOUT
            };
            if attempts >= self.clients.len() && started.elapsed() > retry_timeout {
                return Err(self.retries_exhausted(&status));
            }
            self.current
                .set((self.current.get() + 1) % self.clients.len());
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    fn deadline_exceeded(&self) -> ApiError {
        ApiError {
            code: Code::DeadlineExceeded,
            message: format!("Skerry at {} did not answer within 60 s", self.address()),
            violations: Vec::new(),
        }
    }

    /// The error for a call that is given up, whose last attempt ended with `status`.
    fn retries_exhausted(&self, status: &Status) -> anyhow::Error {
        let Some(cause) = connection_error(status) else {
            return anyhow!("{}", status.message());
        };
        let is_refused = cause
            .downcast_ref::<std::io::Error>()
            .is_some_and(|error| error.kind() == std::io::ErrorKind::ConnectionRefused);
        let hint = if is_refused {
            ""
        } else {
            "; does `tls` in the config file suit the server?"
        };
        anyhow!(
            "cannot reach Skerry at {}: {cause}{hint}",
            self.addresses.join(", ")
        )
    }

    /// Reads an application, without its manifests.
    pub async fn get_application(&self, id: &AppId) -> Result<v1::Application> {
        let request = v1::GetApplicationRequest {
            name: resource::application(id),
            include_manifests: false,
        };
        self.call(async |client| client.applications().get_application(request.clone()).await)
            .await
    }

    /// Lists every status that matches `request`.
    pub async fn statuses(&self, request: v1::ListStatusesRequest) -> Result<Vec<v1::Status>> {
        self.list(async |client, page_token| {
            let request = v1::ListStatusesRequest {
                page_size: PAGE_SIZE,
                page_token,
                ..request.clone()
            };
            let page = client.statuses().list_statuses(request).await?.into_inner();
            Ok((page.statuses, page.next_page_token))
        })
        .await
    }

    /// Lists every placement that matches `request`.
    pub async fn placements(
        &self,
        request: v1::ListPlacementsRequest,
    ) -> Result<Vec<v1::Placement>> {
        self.list(async |client, page_token| {
            let request = v1::ListPlacementsRequest {
                page_size: PAGE_SIZE,
                page_token,
                ..request.clone()
            };
            let page = client
                .placements()
                .list_placements(request)
                .await?
                .into_inner();
            Ok((page.placements, page.next_page_token))
        })
        .await
    }

    /// Reads every page of a listing. `page` takes a page token, and returns the items of that page
    /// and the next token.
    pub async fn list<T>(
        &self,
        page: impl AsyncFn(Client, String) -> Result<(Vec<T>, String), Status>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let mut token = String::new();
        loop {
            let (items, next) = self
                .call(async |client| page(client, token.clone()).await.map(Response::new))
                .await?;
            all.extend(items);
            token = next;
            if token.is_empty() {
                return Ok(all);
            }
        }
    }
}

/// Reads every page of one of the API's listings. The arguments are the client, the service and
/// its method, the request with its filters, and the field of the response that holds the items.
macro_rules! list {
    (
        $api:expr,
        $service:ident.$call:ident,
        $request:ident { $($field:ident: $value:expr),* },
        $items:ident
    ) => {
        $api.list(async |client, page_token| {
            #[allow(clippy::needless_update)]
            let request = v1::$request {
                $($field: $value,)*
                page_size: $crate::api_client::PAGE_SIZE,
                page_token,
                ..Default::default()
            };
            let page = client.$service().$call(request).await?.into_inner();
            Ok((page.$items, page.next_page_token))
        }).await?
    };
}
pub(crate) use list;

/// Whether the server on `channel` passes a gRPC health check.
pub async fn is_ready(channel: Channel) -> bool {
    let answer = HealthClient::new(channel)
        .check(HealthCheckRequest::default())
        .await;
    answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
}

/// Turns a NotFound error into `None`, and keeps any other error.
pub fn none_if_not_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if error_code(&error) == Some(Code::NotFound) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The gRPC code of `error`, if it is an [`ApiError`].
pub fn error_code(error: &anyhow::Error) -> Option<Code> {
    error.downcast_ref::<ApiError>().map(|error| error.code)
}

/// The root cause of a failed connection. A status that the server sent has no source, and so none.
fn connection_error(status: &Status) -> Option<&(dyn Error + 'static)> {
    std::iter::successors(status.source(), |error| (*error).source()).last()
}
