use std::{
    fs,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use super::{RUNTIME, Skerry};

/// A relay between Skerry and a cluster, so that a test can cut off a cluster that other tests share.
pub struct Link(Arc<Mutex<Option<JoinSet<()>>>>, watch::Sender<bool>);

impl Link {
    pub fn join(skerry: &Skerry, cluster: &str) -> Self {
        let link = Self::open(skerry, cluster);
        skerry.ok(&format!("cluster add {cluster} --kubeconfig {cluster}"));
        link
    }

    /// Writes a kubeconfig that leads through it, under the cluster's name.
    pub fn open(skerry: &Skerry, cluster: &str) -> Self {
        let mut config: Value =
            serde_json::from_slice(&fs::read(&skerry.member(cluster).cluster.kubeconfig).unwrap()).unwrap();
        let (listener, server) = (
            RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(),
            &mut config["clusters"][0]["cluster"]["server"],
        );
        let address = server.as_str().unwrap().replace("https://", "");
        *server = format!("https://{}", listener.local_addr().unwrap()).into();
        let link = Self(Arc::new(Some(JoinSet::new()).into()), watch::Sender::new(true));
        let (connections, flows) = (link.0.clone(), link.1.subscribe());
        RUNTIME.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = TcpStream::connect(&address).await.unwrap();
                let mut flows = flows.clone();
                let relay = async move {
                    let mut copying = std::pin::pin!(copy_bidirectional(&mut near, &mut far));
                    while flows.wait_for(|flows| *flows).await.is_ok() {
                        tokio::select! {
                            _ = &mut copying => return,
                            _ = flows.changed() => {}
                        }
                    }
                };
                connections.lock().unwrap().as_mut().map(|open| open.spawn(relay));
            }
        });
        fs::write(skerry.home.join(cluster), config.to_string()).unwrap();
        link
    }

    /// Every connection, old and new, stays open and gets no answer, as with an API server that hangs.
    pub fn hang(&self) {
        self.1.send_replace(false);
    }

    pub fn mend(&self) {
        self.0.lock().unwrap().get_or_insert_default();
        self.1.send_replace(true);
    }

    pub fn cut(&self) {
        *self.0.lock().unwrap() = None;
    }
}
