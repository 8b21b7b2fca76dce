//! Servers on loopback addresses that stand for the load balancers of the clusters `a` and `b`. Each
//! counts its real cluster's ready pods, and fails the requests that those could not bear.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use axum::{Router, extract::Request, response::IntoResponse};
use futures::StreamExt;
use http::StatusCode;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, ResourceExt,
    runtime::{WatchStreamExt, watcher},
};
use tokio::task::JoinSet;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::harness::{RUNTIME, Skerry};

pub const ADDRESSES: [&str; 2] = ["127.0.0.2", "127.0.0.3"];
/// How many pods it takes to bear all of a client's requests.
const PODS_FOR_ALL: usize = 3;
/// A cluster's share is taken over so many of a client's last requests.
const WINDOW: usize = 50;

pub struct Backends {
    pub port: u16,
    state: Arc<Mutex<State>>,
    _tasks: JoinSet<()>,
}

#[derive(Default)]
struct State {
    ready_pods: [HashSet<String>; 2],
    /// By the path that each client calls.
    clients: HashMap<String, Requests>,
}

#[derive(Default)]
struct Requests {
    /// The cluster that got each of the last requests.
    recent: VecDeque<usize>,
    totals: [usize; 2],
}

impl Backends {
    pub fn start(skerry: &Skerry) -> Self {
        let _context = RUNTIME.enter();
        let state = Arc::new(Mutex::new(State::default()));
        let mut tasks = JoinSet::new();
        let mut port = 0;
        for (index, name) in ["a", "b"].into_iter().enumerate() {
            let client = skerry.member(name).cluster.client.clone();
            let pods = Api::namespaced(client, &skerry.namespace);
            tasks.spawn(count_ready_pods(pods, index, state.clone()));

            let listener = TcpListener::bind((ADDRESSES[index], port)).unwrap();
            port = listener.local_addr().unwrap().port();
            listener.set_nonblocking(true).unwrap();
            tasks.spawn(serve(listener, index, state.clone()));
        }
        Self {
            port,
            state,
            _tasks: tasks,
        }
    }

    /// For each client, how many requests each cluster has had since the last call.
    pub fn take_totals(&self) -> Vec<[usize; 2]> {
        let mut state = self.state.lock().unwrap();
        let clients = state.clients.values_mut();
        clients
            .map(|client| std::mem::take(&mut client.totals))
            .collect()
    }
}

async fn count_ready_pods(pods: Api<Pod>, cluster: usize, state: Arc<Mutex<State>>) {
    let events = watcher(pods, watcher::Config::default()).default_backoff();
    let mut pods = events.touched_objects().boxed();
    while let Some(pod) = pods.next().await {
        let Ok(pod) = pod else { continue };
        let mut conditions = pod
            .status
            .iter()
            .flat_map(|status| status.conditions.iter().flatten());
        let is_ready = conditions.any(|each| each.type_ == "Ready" && each.status == "True");
        let ready_pods = &mut state.lock().unwrap().ready_pods[cluster];
        if is_ready && pod.metadata.deletion_timestamp.is_none() {
            ready_pods.insert(pod.name_any());
        } else {
            ready_pods.remove(&pod.name_any());
        }
    }
}

/// Answers both gRPC and plain HTTP.
async fn serve(listener: TcpListener, cluster: usize, state: Arc<Mutex<State>>) {
    let answer = move |request: Request| {
        let is_borne = state
            .lock()
            .unwrap()
            .take_request(request.uri().path(), cluster);
        async move {
            if !is_borne {
                return StatusCode::SERVICE_UNAVAILABLE.into_response();
            }
            let mut trailers = http::HeaderMap::new();
            trailers.insert("grpc-status", 0.into());
            let empty_message = http_body_util::Full::new([0; 5].as_slice().into());
            let body =
                http_body_util::BodyExt::with_trailers(empty_message, async { Some(Ok(trailers)) });
            (
                [("content-type", "application/grpc")],
                axum::body::Body::new(body),
            )
                .into_response()
        }
    };
    let incoming = TcpIncoming::from(tokio::net::TcpListener::from_std(listener).unwrap());
    let routes = Routes::from(Router::new().fallback(answer));
    let server = Server::builder().accept_http1(true).add_routes(routes);
    server
        .serve_with_incoming(incoming.with_nodelay(Some(true)))
        .await
        .unwrap();
}

impl State {
    /// Returns whether the cluster has the ready pods that its share of the requests needs.
    fn take_request(&mut self, path: &str, cluster: usize) -> bool {
        let client = self.clients.entry(path.into()).or_default();
        client.totals[cluster] += 1;
        client.recent.push_front(cluster);
        client.recent.truncate(WINDOW);
        let share = client
            .recent
            .iter()
            .filter(|each| **each == cluster)
            .count();
        self.ready_pods[cluster].len() * WINDOW >= share * PODS_FOR_ALL
    }
}
