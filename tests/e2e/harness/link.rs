use std::{
    fs,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use reqwest::Url;
use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use super::{RUNTIME, Skerry};

/// A relay between Skerry and a cluster or a database, so that a test can cut off a server that other tests share.
pub struct Link {
    address: SocketAddr,
    /// `None` while it is cut.
    connections: Arc<Mutex<Option<JoinSet<()>>>>,
    state: watch::Sender<State>,
}

#[derive(Clone)]
struct State {
    server: String,
    flows: bool,
    /// A connection from an earlier era is silent for good.
    era: u32,
}

async fn relay(mut near: TcpStream, mut state: watch::Receiver<State>) {
    let State { server, era, .. } = state.borrow().clone();
    let Ok(mut far) = TcpStream::connect(server).await else {
        return;
    };
    for stream in [&near, &far] {
        stream.set_nodelay(true).unwrap();
    }
    let mut copying = std::pin::pin!(copy_bidirectional(&mut near, &mut far));
    while state
        .wait_for(|state| state.flows && state.era == era)
        .await
        .is_ok()
    {
        tokio::select! {
            biased;
            _ = state.changed() => {}
            _ = &mut copying => return,
        }
    }
}

fn host_and_port(url: &str) -> String {
    let url = Url::parse(url).unwrap();
    format!("{}:{}", url.host_str().unwrap(), url.port().unwrap())
}

impl Link {
    /// Leads to the server that a URL names.
    pub fn to(url: &str) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let link = Self {
            address: listener.local_addr().unwrap(),
            connections: Arc::new(Some(JoinSet::new()).into()),
            state: watch::Sender::new(State {
                server: host_and_port(url),
                flows: true,
                era: 0,
            }),
        };
        let connections = link.connections.clone();
        let state = link.state.subscribe();
        RUNTIME.spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                if let Some(open) = connections.lock().unwrap().as_mut() {
                    open.spawn(relay(near, state.clone()));
                }
            }
        });
        link
    }

    /// The same URL, through the link.
    pub fn url(&self, direct: &str) -> String {
        direct.replace(&host_and_port(direct), &self.address.to_string())
    }

    pub fn join(skerry: &Skerry, cluster: &str) -> Self {
        let link = Self::open(skerry, cluster);
        skerry.ok(&format!("cluster add {cluster} --kubeconfig {cluster}"));
        link
    }

    /// Writes a kubeconfig that leads through it, under the cluster's name.
    pub fn open(skerry: &Skerry, cluster: &str) -> Self {
        let mut config: Value =
            serde_json::from_slice(&fs::read(&skerry.member(cluster).cluster.kubeconfig).unwrap())
                .unwrap();
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let link = Self::to(server.as_str().unwrap());
        *server = link.url(server.as_str().unwrap()).into();
        fs::write(skerry.home.join(cluster), config.to_string()).unwrap();
        link
    }

    /// Every connection, old and new, stays open and gets no answer, as with an API server that hangs.
    pub fn hang(&self) {
        self.state.send_modify(|state| state.flows = false);
    }

    /// As when a virtual address moves: open connections stay open and silent, and new ones go to this server.
    pub fn move_to(&self, url: &str) {
        self.state.send_modify(|state| {
            *state = State {
                server: host_and_port(url),
                flows: true,
                era: state.era + 1,
            }
        });
    }

    pub fn mend(&self) {
        self.connections.lock().unwrap().get_or_insert_default();
        self.state.send_modify(|state| state.flows = true);
    }

    pub fn cut(&self) {
        *self.connections.lock().unwrap() = None;
    }
}
