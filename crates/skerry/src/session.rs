//! Calls to Skerry that ride out the loss of a replica.

use std::{
    cell::Cell,
    error::Error,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use skerry_api::{
    client::{self, Bearer, Client},
    v1,
};
use skerry_model::Violation;
use tonic::{Code, Response, Status, transport::Channel};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{args::Global, config::Config};

/// Long enough for a service to restart.
const PATIENCE: Duration = Duration::from_secs(20);
/// When no address even takes a connection, Skerry is most likely not running.
const PATIENCE_IF_ABSENT: Duration = Duration::from_secs(2);

/// How much sooner each address is tried than the next.
const HEAD_START: Duration = Duration::from_millis(200);

pub struct Session {
    addresses: Vec<String>,
    clients: Vec<Client>,
    current: Cell<usize>,
    answered: Cell<bool>,
}

/// Skerry's answer was no.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
    pub violations: Vec<Violation>,
}

impl Session {
    pub fn open(global: &Global) -> Result<Self> {
        let mut session = Self::new(&Config::load(global.config.as_deref())?)?;
        session
            .clients
            .iter_mut()
            .for_each(|client| client.bearer.caller_options.takes_over = global.take_over);
        Ok(session)
    }

    pub fn new(
        config @ Config {
            addresses, token, ..
        }: &Config,
    ) -> Result<Self> {
        let bearer =
            Bearer::new(token.trim()).context("the token has characters that cannot be sent")?;
        let connect = |address: &String| {
            let has_port = address
                .rsplit_once(':')
                .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            ensure!(
                has_port && !address.contains('/'),
                "the address {address:?} is not of the form host:port"
            );
            let endpoint = client::endpoint(address, config.tls_for(address)?)
                .with_context(|| format!("cannot use {address}"))?;
            Ok(Client {
                channel: endpoint.connect_lazy(),
                bearer: bearer.clone(),
            })
        };
        let clients = addresses.iter().map(connect).collect::<Result<_>>()?;
        Ok(Self {
            addresses: addresses.clone(),
            clients,
            current: Cell::new(0),
            answered: Cell::new(false),
        })
    }

    /// One for each address.
    pub fn into_clients(self) -> Vec<Client> {
        self.clients
    }

    /// Of the replica that answered last.
    pub fn address(&self) -> &str {
        &self.addresses[self.current.get()]
    }

    /// Turns to the first replica that is ready. One that hangs would otherwise cost every command a long timeout.
    async fn choose(&self) {
        let probes = self.clients.iter().enumerate().map(|(i, client)| {
            Box::pin(async move {
                tokio::time::sleep(HEAD_START * i as u32).await;
                is_ready(client.channel.clone())
                    .await
                    .then_some(i)
                    .ok_or(())
            })
        });
        if let Ok((first, _)) = futures::future::select_ok(probes).await {
            self.current.set(first);
        }
    }

    /// No call in the API does harm if it is repeated.
    pub async fn call<T>(
        &self,
        call: impl AsyncFn(Client) -> Result<Response<T>, Status>,
    ) -> Result<T> {
        let (started, mut tried) = (Instant::now(), 0);
        if !self.answered.get() && self.clients.len() > 1 {
            self.choose().await;
        }
        loop {
            let status = match call(self.clients[self.current.get()].clone()).await {
                Ok(response) => {
                    self.answered.set(true);
                    return Ok(response.into_inner());
                }
                Err(status) => status,
            };
            // Only a failure of the connection has a source.
            let cause = std::iter::successors(status.source(), |error| (*error).source()).last();
            if cause.is_some_and(|cause| cause.is::<tonic::TimeoutExpired>()) {
                let message = format!("Skerry at {} did not answer within 60 s", self.address());
                return Err(Refusal {
                    code: Code::DeadlineExceeded,
                    message,
                    violations: Vec::new(),
                }
                .into());
            }
            if cause.is_none()
                && !matches!(status.code(), Code::Unavailable | Code::ResourceExhausted)
            {
                let (code, message, violations) = (
                    status.code(),
                    status.message().into(),
                    client::violations(&status),
                );
                return Err(Refusal {
                    code,
                    message,
                    violations,
                }
                .into());
            }
            self.answered.set(self.answered.get() || cause.is_none());
            tried += 1;
            let patience = if self.answered.get() {
                PATIENCE
            } else {
                PATIENCE_IF_ABSENT
            };
            if tried >= self.clients.len() && started.elapsed() > patience {
                return Err(match cause {
                    Some(cause) => {
                        let is_absent = cause
                            .downcast_ref::<std::io::Error>()
                            .is_some_and(|it| it.kind() == std::io::ErrorKind::ConnectionRefused);
                        let hint = if is_absent {
                            ""
                        } else {
                            "; does `tls` in the config file suit the server?"
                        };
                        anyhow!(
                            "cannot reach Skerry at {}: {cause}{hint}",
                            self.addresses.join(", ")
                        )
                    }
                    None => anyhow!("{}", status.message()),
                });
            }
            self.current
                .set((self.current.get() + 1) % self.clients.len());
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn statuses(&self, request: v1::ListStatusesRequest) -> Result<Vec<v1::Status>> {
        self.list(async |client, page_token| {
            let request = v1::ListStatusesRequest {
                page_size: 1000,
                page_token,
                ..request.clone()
            };
            let page = client.statuses().list_statuses(request).await?.into_inner();
            Ok((page.statuses, page.next_page_token))
        })
        .await
    }

    pub async fn placements(
        &self,
        request: v1::ListPlacementsRequest,
    ) -> Result<Vec<v1::Placement>> {
        self.list(async |client, page_token| {
            let request = v1::ListPlacementsRequest {
                page_size: 1000,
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

    /// Every item of a listing. `page` takes a token, and returns some items and the next token.
    pub async fn list<T>(
        &self,
        page: impl AsyncFn(Client, String) -> Result<(Vec<T>, String), Status>,
    ) -> Result<Vec<T>> {
        let (mut all, mut token) = (Vec::new(), String::new());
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

/// Every item of one of the API's listings.
macro_rules! list {
    ($session:expr, $service:ident.$call:ident, $request:ident { $($field:ident: $value:expr),* }, $items:ident) => {
        $session.list(async |client, page_token| {
            #[allow(clippy::needless_update)]
                let request = v1::$request { $($field: $value,)* page_size: 1000, page_token, ..Default::default() };
            let page = client.$service().$call(request).await?.into_inner();
            Ok((page.$items, page.next_page_token))
        }).await?
    };
}
pub(crate) use list;

pub async fn is_ready(channel: Channel) -> bool {
    let answer = HealthClient::new(channel)
        .check(HealthCheckRequest::default())
        .await;
    answer.is_ok_and(|answer| answer.get_ref().status() == ServingStatus::Serving)
}

/// `None` if what was asked for does not exist.
pub fn found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error)
            if error
                .downcast_ref::<Refusal>()
                .is_some_and(|refusal| refusal.code == Code::NotFound) =>
        {
            Ok(None)
        }
        result => result.map(Some),
    }
}
