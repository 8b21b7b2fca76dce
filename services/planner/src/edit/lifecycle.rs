//! Scaling and deleting an application.

use jiff::Timestamp;
use skerry_api::{convert::application_etag, v1};
use skerry_model::{
    AppId, Invalid, ObjectKey,
    application::Application,
    decision::{Cause, CauseKind},
    text,
};
use skerry_runtime::{Fault, request::check_etag};

use super::{missing, refuse_if_deleting};
use crate::Planner;

impl Planner {
    /// Changes an existing application. `change` returns the cause, or nothing if there was nothing to do.
    async fn amend(
        &self,
        id: &AppId,
        etag: &str,
        validate_only: bool,
        change: impl FnOnce(&mut Application) -> Result<Option<Cause>, Fault>,
    ) -> Result<Application, Fault> {
        let mut tx = self.store.begin().await?;
        let mut application = tx.lock_application(id).await?.ok_or_else(|| missing(id))?;
        check_etag(etag, Some(application_etag(&application)), format!("application {id}"))?;
        if let Some(cause) = change(&mut application)? {
            application.record(cause, Timestamp::now());
            tx.put_applications(std::slice::from_ref(&application)).await?;
        }
        tx.commit_unless(validate_only).await?;
        Ok(application)
    }

    pub(crate) async fn scale(
        &self,
        id: &AppId,
        actor: String,
        request: &v1::ScaleApplicationRequest,
        count: u32,
    ) -> Result<Application, Fault> {
        self.amend(id, &request.etag, request.validate_only, |application| {
            refuse_if_deleting(application)?;
            let key = find_workload(application, &request.workload)?;
            let former = application.replicas.insert(key.clone(), count).filter(|former| *former != count);
            Ok(former.map(|former| {
                application.scaled.insert(key.clone());
                Cause {
                    kind: CauseKind::Scaled,
                    message: format!("{} scaled from {former} to {count}", key.label()),
                    actor,
                }
            }))
        })
        .await
    }

    pub(crate) async fn delete(
        &self,
        id: &AppId,
        actor: String,
        request: &v1::DeleteApplicationRequest,
    ) -> Result<Application, Fault> {
        self.amend(id, &request.etag, request.validate_only, |application| {
            Ok(application.delete_time.is_none().then(|| {
                application.delete_time = Some(Timestamp::now());
                Cause { kind: CauseKind::Deleted, message: "deleted".into(), actor }
            }))
        })
        .await
    }
}

fn find_workload(application: &Application, given: &str) -> Result<ObjectKey, Invalid> {
    let in_full = |key: &ObjectKey| format!("{}/{}/{}", key.kind(), key.namespace(), key.name());
    let spellings = |key: &ObjectKey| [String::new(), key.name().into(), key.label(), in_full(key)];
    let all = || application.replicas.keys();
    let matching =
        Vec::from_iter(all().filter(|key| spellings(key).iter().any(|name| name.eq_ignore_ascii_case(given))));
    let fault = match matching.as_slice() {
        [only] => return Ok((*only).clone()),
        [] if application.replicas.is_empty() => "the application has no workload with a replica count".into(),
        [] => format!("there is no {given:?}; the workloads are {}", text::some_of(all().map(ObjectKey::label), 12)),
        _ if given.is_empty() => format!("say which of {}", text::some_of(all().map(ObjectKey::label), 12)),
        _ => format!("say which of {}", text::some_of(matching.into_iter().map(in_full), 12)),
    };
    Err(Invalid::at("workload", fault))
}
