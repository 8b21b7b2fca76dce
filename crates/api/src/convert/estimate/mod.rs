//! Converts the requests in which a planner asks a cluster-watcher about room, which is space for
//! pods, and their responses.
//!
//! A *ledger* is the stored list of one cluster's reservations. A *hold* tells of the changes that a
//! transaction is about to make to a ledger.

mod reply;
mod step;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

use skerry_estimate::{Answer, Claim, Hold, Question, RoomCheck};
use skerry_model::{
    AppId, ClusterName, Invalid,
    plan::ledger::{Ledger, LedgerVersion},
};
use tables::{TableReader, TableWriter};

use super::{convert_all, parse};
use crate::internal;

/// An `EstimateRequest`, as a cluster-watcher reads it.
pub struct Questions {
    pub questions: Vec<Question>,
    /// The ledgers that earlier answers asked for.
    pub ledgers: BTreeMap<ClusterName, Ledger>,
}

/// By cluster, the applications whose claims do not fit. A cluster that could not be checked has no
/// entry.
pub type HoldResults = BTreeMap<ClusterName, BTreeSet<AppId>>;

impl internal::EstimateRequest {
    /// Of `ledgers`, it takes those that the questions are about.
    pub fn new<'a>(
        questions: impl IntoIterator<Item = &'a Question>,
        ledgers: &BTreeMap<ClusterName, Ledger>,
    ) -> Self {
        let mut tables = TableWriter::default();
        let mut request = Self::default();
        for question in questions {
            let cluster = question.cluster.to_string();
            if let Some(ledger) = ledgers.get(&question.cluster)
                && !request.ledgers.contains_key(&cluster)
            {
                let ledger = ledger_to_wire(ledger, &mut tables);
                request.ledgers.insert(cluster.clone(), ledger);
            }
            let supposed = question.supposed.iter();
            request.questions.push(internal::Question {
                cluster,
                ledger: Some(question.ledger.into()),
                supposed: supposed
                    .map(|(id, reservation)| tables.entry(id, reservation.as_ref()))
                    .collect(),
                start: Some(tables.start(&question.subject, &question.cluster, &question.start)),
                steps: question.steps.iter().map(Into::into).collect(),
            });
        }
        request.tables = Some(tables.finish());
        request
    }
}

impl TryFrom<internal::EstimateRequest> for Questions {
    type Error = Invalid;

    fn try_from(wire: internal::EstimateRequest) -> Result<Self, Invalid> {
        let tables = TableReader::new(wire.tables.unwrap_or_default())?;
        let mut questions = Vec::with_capacity(wire.questions.len());
        for question in wire.questions {
            let (subject, start) = tables.start(question.start.unwrap_or_default())?;
            let supposed = question.supposed.iter().map(|entry| tables.entry(entry));
            questions.push(Question {
                cluster: parse("cluster", &question.cluster)?,
                ledger: version(question.ledger),
                supposed: supposed.collect::<Result<_, _>>()?,
                subject,
                start,
                steps: convert_all(question.steps)?,
            });
        }
        let mut ledgers = BTreeMap::new();
        for (cluster, ledger) in wire.ledgers {
            ledgers.insert(
                parse("ledgers", &cluster)?,
                ledger_from_wire(&ledger, &tables)?,
            );
        }
        Ok(Self { questions, ledgers })
    }
}

fn ledger_to_wire(ledger: &Ledger, tables: &mut TableWriter) -> internal::Ledger {
    let reservations = ledger.reservations.iter();
    internal::Ledger {
        version: Some(ledger.version.into()),
        entries: reservations
            .map(|(id, reservation)| tables.entry(id, Some(reservation)))
            .collect(),
    }
}

fn ledger_from_wire(wire: &internal::Ledger, tables: &TableReader) -> Result<Ledger, Invalid> {
    let mut reservations = Vec::with_capacity(wire.entries.len());
    for entry in &wire.entries {
        if let (id, Some(reservation)) = tables.entry(entry)? {
            reservations.push((id, reservation));
        }
    }
    Ok(Ledger {
        version: version(wire.version),
        reservations: reservations.into_iter().collect(),
    })
}

impl From<Answer> for internal::Answer {
    fn from(answer: Answer) -> Self {
        let mut wire = Self::default();
        match answer {
            Answer::Replies { ledger, replies } => {
                wire.ledger = Some(ledger.into());
                wire.replies = replies.into_iter().map(Into::into).collect();
            }
            Answer::NeedsLedger => wire.needs_ledger = true,
            Answer::Unavailable => {}
            Answer::Failed(message) => wire.failure = Some(message),
        }
        wire
    }
}

impl TryFrom<internal::Answer> for Answer {
    type Error = Invalid;

    fn try_from(wire: internal::Answer) -> Result<Self, Invalid> {
        if let Some(message) = wire.failure {
            return Ok(Self::Failed(message));
        }
        if wire.needs_ledger {
            return Ok(Self::NeedsLedger);
        }
        if wire.ledger.is_none() {
            return Ok(Self::Unavailable);
        }
        Ok(Self::Replies {
            ledger: version(wire.ledger),
            replies: convert_all(wire.replies)?,
        })
    }
}

impl internal::HoldRequest {
    pub fn new<'a>(holds: impl IntoIterator<Item = &'a Hold>) -> Self {
        let mut tables = TableWriter::default();
        let mut request = Self::default();
        for hold in holds {
            let mut claims = Vec::with_capacity(hold.claims.len());
            for claim in &hold.claims {
                let check = claim.check.as_ref();
                let steps = check.iter().flat_map(|check| &check.steps);
                claims.push(internal::Claim {
                    entry: Some(tables.entry(&claim.application, claim.reservation.as_ref())),
                    check: check
                        .map(|check| tables.start(&check.subject, &hold.cluster, &check.start)),
                    elastic: check.is_some_and(|check| check.is_elastic),
                    steps: steps.map(Into::into).collect(),
                });
            }
            request.holds.push(internal::Hold {
                cluster: hold.cluster.to_string(),
                from: Some(hold.from.into()),
                to: Some(hold.to.into()),
                claims,
            });
        }
        request.tables = Some(tables.finish());
        request
    }

    pub fn into_holds(self) -> Result<Vec<Hold>, Invalid> {
        let tables = TableReader::new(self.tables.unwrap_or_default())?;
        let mut holds = Vec::with_capacity(self.holds.len());
        for hold in self.holds {
            let claims = hold.claims.into_iter();
            holds.push(Hold {
                cluster: parse("cluster", &hold.cluster)?,
                from: version(hold.from),
                to: version(hold.to),
                claims: claims
                    .map(|claim| claim_from_wire(claim, &tables))
                    .collect::<Result<_, _>>()?,
            });
        }
        Ok(holds)
    }
}

fn claim_from_wire(wire: internal::Claim, tables: &TableReader) -> Result<Claim, Invalid> {
    let (application, reservation) = tables.entry(&wire.entry.unwrap_or_default())?;
    let mut check = None;
    if let Some(start) = wire.check {
        let (subject, start) = tables.start(start)?;
        check = Some(RoomCheck {
            subject,
            start,
            steps: convert_all(wire.steps)?,
            is_elastic: wire.elastic,
        });
    }
    Ok(Claim {
        application,
        reservation,
        check,
    })
}

impl From<HoldResults> for internal::HoldResponse {
    fn from(results: HoldResults) -> Self {
        let mut response = Self::default();
        for (cluster, refused) in results {
            let refused = refused.iter().map(ToString::to_string).collect();
            let result = internal::HoldResult { refused };
            response.results.insert(cluster.to_string(), result);
        }
        response
    }
}

impl TryFrom<internal::HoldResponse> for HoldResults {
    type Error = Invalid;

    fn try_from(wire: internal::HoldResponse) -> Result<Self, Invalid> {
        let mut results = Self::new();
        for (cluster, result) in wire.results {
            let refused = result.refused.iter().map(|id| parse("refused", id));
            results.insert(
                parse("results", &cluster)?,
                refused.collect::<Result<_, _>>()?,
            );
        }
        Ok(results)
    }
}

impl From<LedgerVersion> for internal::LedgerVersion {
    fn from(LedgerVersion { number, stamp }: LedgerVersion) -> Self {
        Self { number, stamp }
    }
}

fn version(wire: Option<internal::LedgerVersion>) -> LedgerVersion {
    let internal::LedgerVersion { number, stamp } = wire.unwrap_or_default();
    LedgerVersion { number, stamp }
}
