//! Keeps the explanations of a large fleet's decisions small.
//!
//! An explanation has a verdict for every cluster, and most clusters get the same one. So the names
//! of all clusters are stored once, as a *cluster list*, and an explanation is stored without the
//! names under its most common verdict.

use std::{borrow::Cow, collections::BTreeSet};

use aws_lc_rs::digest::{SHA256, digest};
use skerry_model::{
    ClusterName,
    plan::explanation::{Explanation, Verdict},
};

use crate::{Result, Store, Tx, db::to_strings};

/// A verdict's names are left out only if there are more than this many.
const MAX_NAMES_IN_PLACE: usize = 100;

/// The explanation without the names under its most common verdict. It is borrowed if it is kept
/// whole: when it is small, or is not about as many clusters as the list has.
pub(super) fn abridge(explanation: &Explanation, list_length: usize) -> Cow<'_, Explanation> {
    let verdicts = &explanation.verdicts;
    let sizes = || verdicts.iter().map(|verdict| verdict.clusters.len());
    let largest = sizes().enumerate().max_by_key(|(_, size)| *size);
    let Some((largest, size)) = largest else {
        return Cow::Borrowed(explanation);
    };
    if size <= MAX_NAMES_IN_PLACE || sizes().sum::<usize>() != list_length {
        return Cow::Borrowed(explanation);
    }
    let mut abridged = Vec::with_capacity(verdicts.len());
    for (index, verdict) in verdicts.iter().enumerate() {
        if index == largest {
            abridged.push(Verdict {
                clusters: Vec::new(),
                rule: verdict.rule,
                message: verdict.message.clone(),
                workloads: verdict.workloads.clone(),
            });
        } else {
            abridged.push(verdict.clone());
        }
    }
    Cow::Owned(Explanation {
        notes: explanation.notes.clone(),
        verdicts: abridged,
    })
}

/// Puts back the names that [`abridge`] left out.
pub(super) fn restore_names(explanation: &mut Explanation, mut list: Vec<ClusterName>) {
    let verdicts = &mut explanation.verdicts;
    let named: BTreeSet<&ClusterName> = verdicts
        .iter()
        .flat_map(|verdict| &verdict.clusters)
        .collect();
    list.retain(|name| !named.contains(name));
    if let Some(verdict) = verdicts
        .iter_mut()
        .find(|verdict| verdict.clusters.is_empty())
    {
        verdict.clusters = list;
    }
}

impl Tx {
    /// Stores the list unless it is there already, and returns its key.
    pub(super) async fn put_cluster_list(&mut self, names: &[ClusterName]) -> Result<Vec<u8>> {
        let names = to_strings(names);
        let key = digest(&SHA256, names.join(",").as_bytes())
            .as_ref()
            .to_vec();
        let existing = sqlx::query!(
            "SELECT 1 AS found FROM cluster_lists WHERE digest = $1 FOR KEY SHARE",
            &key
        );
        if existing.fetch_optional(&mut *self.inner).await?.is_none() {
            sqlx::query!(
                "INSERT INTO cluster_lists (digest, names) VALUES ($1, $2) ON CONFLICT DO NOTHING",
                &key,
                &names,
            )
            .execute(&mut *self.inner)
            .await?;
        }
        Ok(key)
    }
}

impl Store {
    /// Deletes the lists whose decisions have all been pruned.
    pub async fn forget_cluster_lists(&self) -> Result<()> {
        sqlx::query!(
            "DELETE FROM cluster_lists WHERE digest IN (
                 SELECT digest FROM cluster_lists WHERE NOT EXISTS (SELECT FROM decisions WHERE cluster_list = digest)
                 FOR UPDATE SKIP LOCKED)"
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
