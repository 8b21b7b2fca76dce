use std::{
    fs,
    sync::{Arc, Mutex},
};

use serde_json::Value;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{RUNTIME, Skerry};

/// A relay between Skerry and a cluster, so that a test can cut off a cluster that other tests share.
pub struct Link(Arc<Mutex<Option<JoinSet<()>>>>);

impl Link {
    pub fn join(skerry: &Skerry, cluster: &str) -> Self {
        let mut config: Value =
            serde_json::from_slice(&fs::read(&skerry.member(cluster).cluster.kubeconfig).unwrap()).unwrap();
        let (listener, server) = (
            RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap(),
            &mut config["clusters"][0]["cluster"]["server"],
        );
        let address = server.as_str().unwrap().replace("https://", "");
        *server = format!("https://{}", listener.local_addr().unwrap()).into();
        let link = Self(Arc::new(Some(JoinSet::new()).into()));
        let connections = link.0.clone();
        RUNTIME.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut far = TcpStream::connect(&address).await.unwrap();
                let relay = async move { _ = copy_bidirectional(&mut near, &mut far).await };
                connections.lock().unwrap().as_mut().map(|open| open.spawn(relay));
            }
        });
        fs::write(skerry.home.join(cluster), config.to_string()).unwrap();
        skerry.ok(&format!("cluster add {cluster} --kubeconfig {cluster}"));
        link
    }

    pub fn cut(&self) {
        *self.0.lock().unwrap() = None;
    }
}
