use skerry_model::{
    RevisionNumber,
    rollout::{RolloutPhase, RolloutStatus},
};

use crate::v1::{self, rollout::Phase as Wire};

const PHASES: [(RolloutPhase, Wire); 6] = [
    (RolloutPhase::Updating, Wire::Updating),
    (RolloutPhase::Soaking, Wire::Soaking),
    (RolloutPhase::AwaitingApproval, Wire::AwaitingApproval),
    (RolloutPhase::Paused, Wire::Paused),
    (RolloutPhase::Failed, Wire::Failed),
    (RolloutPhase::RolledBack, Wire::RolledBack),
];

impl From<&RolloutStatus> for v1::Rollout {
    fn from(standing: &RolloutStatus) -> Self {
        Self {
            revision: standing.revision.0,
            stable_revision: standing.stable.0,
            stage: standing.stage as u32 + 1,
            stages: standing.stages as u32,
            phase: PHASES
                .iter()
                .find(|(phase, _)| *phase == standing.phase)
                .map_or(0, |(_, wire)| (*wire).into()),
            message: standing.message.clone(),
            skipped_stages: standing
                .skipped
                .iter()
                .map(|stage| *stage as u32 + 1)
                .collect(),
        }
    }
}

impl From<v1::Rollout> for RolloutStatus {
    fn from(wire: v1::Rollout) -> Self {
        Self {
            revision: RevisionNumber(wire.revision),
            stable: RevisionNumber(wire.stable_revision),
            stage: wire.stage.saturating_sub(1) as usize,
            stages: wire.stages as usize,
            phase: PHASES
                .iter()
                .find(|(_, it)| *it == wire.phase())
                .map(|(phase, _)| *phase)
                .unwrap_or_default(),
            skipped: wire
                .skipped_stages
                .iter()
                .map(|stage| stage.saturating_sub(1) as usize)
                .collect(),
            message: wire.message,
        }
    }
}
