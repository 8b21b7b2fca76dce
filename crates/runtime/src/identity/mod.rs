//! Turns a bearer token into a caller.

mod oidc;

use std::{collections::HashMap, sync::Arc, time::Duration};

use aws_lc_rs::{constant_time, digest};
use jiff::Timestamp;
pub(crate) use oidc::Oidc;
use parking_lot::Mutex;
use skerry_model::access::Caller;
use skerry_store::Store;
use tokio::{sync::Semaphore, time::Instant};
use tonic::Status;

use crate::Fault;

/// Lets a secret scanner know one.
const PREFIX: &str = "skerry_";
/// How long an answer stands.
pub(crate) const TRUSTED_FOR: Duration = Duration::from_secs(2);
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// Tokens not seen before that are looked up at once, and that may wait for that. A flood of bad ones takes no more.
const STRANGERS: (usize, usize) = (2, 256);

pub(crate) fn secret() -> String {
    format!("{PREFIX}{}", hex::encode(rand::random::<[u8; 32]>()))
}

pub(crate) fn hash(token: &str) -> Vec<u8> {
    digest::digest(&digest::SHA256, token.as_bytes()).as_ref().to_vec()
}

pub(crate) struct Identities {
    store: Store,
    bootstrap: Option<Vec<u8>>,
    oidc: Option<Oidc>,
    /// By the token's hash.
    known: Mutex<HashMap<Vec<u8>, Known>>,
    looking: Semaphore,
    waiting: Semaphore,
}

struct Known {
    caller: Arc<Caller>,
    checked: Instant,
    /// One call checks it again halfway through its time, so that the others need not.
    is_being_checked: bool,
}

impl Identities {
    pub fn new(store: Store, bootstrap: Option<&str>, oidc: Option<Oidc>) -> Self {
        let (looking, waiting) = (Semaphore::new(STRANGERS.0), Semaphore::new(STRANGERS.1));
        Self { store, bootstrap: bootstrap.map(hash), oidc, known: Mutex::default(), looking, waiting }
    }

    pub async fn caller(&self, token: &str) -> Result<Arc<Caller>, Status> {
        let hash = hash(token);
        if self.bootstrap.as_ref().is_some_and(|it| constant_time::verify_slices_are_equal(it, &hash).is_ok()) {
            return Ok(Caller::admin("admin").into());
        }
        let is_stranger = match self.known.lock().get_mut(&hash) {
            Some(known) => {
                let age = known.checked.elapsed();
                if age < TRUSTED_FOR / 2 || age < TRUSTED_FOR && std::mem::replace(&mut known.is_being_checked, true) {
                    return Ok(known.caller.clone());
                }
                false
            }
            None => true,
        };
        let _turn = if is_stranger {
            let place =
                self.waiting.try_acquire().map_err(|_| crate::gate::busy("too many new tokens are being checked"))?;
            Some((place, self.looking.acquire().await))
        } else {
            None
        };
        let checked = Instant::now();
        let found = self.look_up(token, &hash).await.map(Arc::new);
        let mut known = self.known.lock();
        match &found {
            Ok(caller) => {
                if is_stranger {
                    known.retain(|_, it| it.checked.elapsed() < REMEMBERED_FOR);
                }
                known.insert(hash, Known { caller: caller.clone(), checked, is_being_checked: false });
            }
            Err(status) if status.code() == tonic::Code::Unauthenticated => _ = known.remove(&hash),
            Err(_) => {}
        }
        found
    }

    async fn look_up(&self, token: &str, hash: &[u8]) -> Result<Caller, Status> {
        if token.starts_with(PREFIX) {
            let found = self.store.token(hash).await.map_err(Fault::from)?;
            let found = found.ok_or_else(|| Status::unauthenticated("the token is not valid; was it revoked?"))?;
            if found.expire_time <= Timestamp::now() {
                return Err(Status::unauthenticated(format!("the token expired at {:.0}", found.expire_time)));
            }
            return Ok(Caller { name: format!("token:{}", found.name), grants: found.grants });
        }
        let oidc = self.oidc.as_ref().ok_or_else(|| Status::unauthenticated("the token is not valid"))?;
        let subjects = oidc.subjects(token).await?;
        let bindings = self.store.bindings_of(&subjects).await.map_err(Fault::from)?;
        Ok(Caller { name: subjects[0].clone(), grants: bindings.into_iter().flat_map(|it| it.grants).collect() })
    }
}
