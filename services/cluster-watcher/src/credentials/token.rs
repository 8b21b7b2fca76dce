//! Gets one new token for a member cluster, in the way that the cluster's credential names.

use jiff::{SignedDuration, Timestamp};
use skerry_member::Member;
use skerry_model::{
    ClusterName,
    spec::credential::{Credential, Renewal, Validity},
    text,
};
use skerry_runtime::ServiceError;

use super::plugins::Plugins;

/// The lifetime that is asked for a service account's token. Skerry can be down for this long, or a
/// backup this old, before a member must be given a new credential by hand.
const REQUESTED_LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Puts a new token into both the credential and the client that was made from it. It does nothing
/// for a credential that has no way to be renewed.
pub(crate) async fn renew_token(
    plugins: &Plugins,
    cluster: &ClusterName,
    member: &Member,
    credential: &mut Credential,
) -> Result<(), ServiceError> {
    let from = Timestamp::now();
    let issued = match &credential.renewal {
        None => return Ok(()),
        Some(Renewal::Plugin(plugin)) => plugins.run(plugin, cluster, &credential.server).await,
        Some(Renewal::ServiceAccount { namespace, name }) => member
            .request_token(namespace.as_str(), name.as_str(), REQUESTED_LIFETIME)
            .await
            .map_err(|error| {
                format!("cannot get a token for the service account {namespace}/{name}: {error}")
            }),
    };
    let (token, until) =
        issued.map_err(|message| ServiceError::Precondition(text::sanitize(&message)))?;
    member.set_token(&token)?;
    credential.token = token;
    credential.validity = Some(Validity { from, until });
    Ok(())
}
