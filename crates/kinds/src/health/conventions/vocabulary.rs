//! Says what the English words in condition types, reasons, phases and field names mean for an
//! object's health.
//!
//! Each list of words in this file is one string, in which spaces separate the words.
//!
//! [`words`] splits a name such as `TLSNotReady` into words, and [`meaning`] combines what those
//! words say into one [`Meaning`]. The functions after it answer narrower questions.

/// What a word, or a name made of words, says about an object. The order of the variants is no
/// ranking: [`meaning`] says which one wins when the words of a name disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Meaning {
    /// The object works, or has ended well: `Ready`, `Synced`, `Succeeded`.
    Healthy,
    /// The object is at work: `Running`, `Active`. Unlike with `Healthy`, a false condition of this
    /// type may only mean that the object is idle, and a job that is running has not yet succeeded.
    Active,
    /// The object has passed a step on the way to working, which does not show that it works:
    /// `Initialized`, `Scheduled`.
    Step,
    /// The object was stopped on purpose: `Paused`, `Suspended`.
    Paused,
    /// The object is waiting or changing: `Pending`, `Creating`.
    Pending,
    /// Something is worth a look, but the object may well work: `Warning`.
    Warning,
    /// The object does not work: `Failed`, `Degraded`.
    Unhealthy,
}

const HEALTHY: &str = "accepted admitted alive allowed applied attached authenticated available \
    bound built complete completed compliant configured connected consistent converged current \
    delivered deployed distributed done enforced established exists finished fulfilled functional \
    generated good green health healthy imported installed issued latest live loaded migrated \
    normal ok online operational pass passed processed programmed promoted propagated protected \
    provided provisioned published reachable ready reconciled released renewed replicated resolved \
    restored rolledout satisfied serving signed stable steady succeed succeeded success successful \
    successfully sync synced synchronised synchronized updated upgraded uploaded uptodate valid \
    validated verified";
const ACTIVE: &str = "active created enabled listening running started working";
const STEP: &str =
    "allocated approved initialised initialized launched matched matching registered scheduled";
const PAUSED: &str = "halted hibernated hibernating hibernation inactive paused stopped suspended";
/// These words mean `Pending`, and a later healthy word does not cancel them: `WaitingForReady` is
/// pending.
const AWAITING: &str = "awaiting inprogress outofdate outofsync pending wait waiting";
/// These words also mean `Pending`, but a later word can cancel them: `ProvisioningSucceeded` is
/// healthy.
const CHANGING: &str = "applying bootstrapping building configuring creating deleting deploying \
    draining finalising finalizing importing initialising initializing installing issuing \
    migrating modifying preparing processing progressing promoting provisioning queued rebalancing \
    reconciling recovering resizing restarting restoring retrying rolling scaling starting \
    stopping submitted syncing terminating unready updating upgrading";
const WARNING: &str = "warn warning warnings yellow";
const UNHEALTHY: &str = "abort aborted backoff blocked broken canceled cancelled cannot conflict \
    conflicted conflicting crash crashed crashing crashloop critical dead degraded denied \
    disconnected err error errored errors evicted exceeded exhausted expired fail failed failing \
    failure failures fallback fatal fault faulted forbidden inconclusive insufficient invalid lost \
    misconfigured mismatch missing noncompliant notfound offline problem recoverable red refused \
    rejected stalled stuck terminal timedout timeout unable unauthorized unavailable unhealthy \
    unreachable unrecoverable unresolved unschedulable unsuccessful unsupported violated";
const NEGATIONS: &str = "no non not without";
/// Phrases that are read as one word.
const PHRASES: [&[&str]; 10] = [
    &["up", "to", "date"],
    &["out", "of", "date"],
    &["out", "of", "sync"],
    &["in", "progress"],
    &["timed", "out"],
    &["rolled", "out"],
    &["back", "off"],
    &["not", "found"],
    &["non", "compliant"],
    // Without this, `UpgradeAvailable=False` would say that something is not available.
    &["upgrade", "available"],
];

/// Whether `word` is one of the words in `list`.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Splits CamelCase, snake_case and prose into lowercase words: `TLSNotReady` into tls, not and
/// ready.
pub(super) fn words(text: &str) -> Vec<String> {
    let letters: Vec<char> = text.chars().collect();
    let mut words = vec![String::new()];
    for (i, letter) in letters.iter().enumerate() {
        let follows_lowercase = i > 0 && letters[i - 1].is_lowercase();
        let precedes_lowercase = letters.get(i + 1).is_some_and(|next| next.is_lowercase());
        let starts_word = letter.is_uppercase() && (follows_lowercase || precedes_lowercase);
        if starts_word || !letter.is_alphabetic() {
            words.push(String::new());
        }
        if letter.is_alphabetic()
            && let Some(word) = words.last_mut()
        {
            word.extend(letter.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    for phrase in PHRASES {
        if let Some(start) = words
            .windows(phrase.len())
            .position(|window| window == phrase)
        {
            words.splice(start..start + phrase.len(), [phrase.concat()]);
        }
    }
    words
}

fn meaning_of_word(word: &str) -> Option<Meaning> {
    let lists = [
        (HEALTHY, Meaning::Healthy),
        (ACTIVE, Meaning::Active),
        (STEP, Meaning::Step),
        (PAUSED, Meaning::Paused),
        (AWAITING, Meaning::Pending),
        (CHANGING, Meaning::Pending),
        (WARNING, Meaning::Warning),
        (UNHEALTHY, Meaning::Unhealthy),
    ];
    lists
        .into_iter()
        .find(|(list, _)| is_among(word, list))
        .map(|(_, meaning)| meaning)
}

/// The meaning of a word that follows a negation. `NotReady` is pending. `NoErrors` is only a step,
/// since the lack of errors is no evidence of health. `NotPaused` says nothing, so the result is
/// `None`.
fn negated(meaning: Meaning) -> Option<Meaning> {
    match meaning {
        Meaning::Healthy | Meaning::Active | Meaning::Step => Some(Meaning::Pending),
        Meaning::Unhealthy => Some(Meaning::Step),
        Meaning::Paused | Meaning::Pending | Meaning::Warning => None,
    }
}

/// The meaning of a name or a phrase. It is `None` if no word has a meaning.
///
/// Four sorts of word decide wherever they stand. In order of priority, they are the words in
/// `UNHEALTHY`, `AWAITING`, `WARNING` and `PAUSED`. If the text has none of those, the last word
/// that has a meaning decides, so that `ProvisioningSucceeded` is healthy and `SyncInitializing` is
/// pending.
///
/// A negation applies to the next known word and to no later one, however many unknown words lie
/// between. So in `NoReplicasAvailable` it applies to "available". A negated word counts only with
/// the meaning that [`negated`] gives it.
pub(super) fn meaning(text: &str) -> Option<Meaning> {
    let mut found = Vec::new();
    let mut is_negated = false;
    let mut is_awaiting = false;
    for word in words(text) {
        if is_among(&word, NEGATIONS) {
            is_negated = true;
            continue;
        }
        let Some(meaning) = meaning_of_word(&word) else {
            continue;
        };
        if !is_negated {
            found.push(meaning);
            is_awaiting |= is_among(&word, AWAITING);
        } else if let Some(opposite) = negated(meaning) {
            found.push(opposite);
        }
        is_negated = false;
    }
    if found.contains(&Meaning::Unhealthy) {
        return Some(Meaning::Unhealthy);
    }
    if is_awaiting {
        return Some(Meaning::Pending);
    }
    for overriding in [Meaning::Warning, Meaning::Paused] {
        if found.contains(&overriding) {
            return Some(overriding);
        }
    }
    found.last().copied()
}

/// Whether some word of `text` is in `list`.
pub(super) fn has_word(text: &str, list: &str) -> bool {
    words(text).iter().any(|word| is_among(word, list))
}

/// Whether the last word of `text` is in `list`.
pub(super) fn ends_with_word(text: &str, list: &str) -> bool {
    words(text).last().is_some_and(|word| is_among(word, list))
}

/// Whether a message begins with a word such as "Creating" or "Waiting".
pub(super) fn begins_with_change(text: &str) -> bool {
    words(text)
        .first()
        .is_some_and(|word| meaning_of_word(word) == Some(Meaning::Pending))
}

/// Whether a reason says that a change is complete. `NewReplicaSetAvailable` does, while
/// `ReplicaSetUpdated` only reports a step.
///
/// This ignores negation, so it is also true of `NotReady`. The caller rules that out by requiring
/// that the reason's [`meaning`] is `Healthy` too.
pub(super) fn says_change_is_over(reason: &str) -> bool {
    has_word(
        reason,
        "available complete completed done finished healthy ready succeeded success successful",
    )
}

/// Whether a kind is named for a task that is done once, as `AnalysisRun` and `Backup` are and
/// `CronWorkflow` is not.
pub(super) fn runs_to_completion(kind: &str) -> bool {
    ends_with_word(
        kind,
        "backup build experiment job migration restore run snapshot test workflow",
    ) && !has_word(kind, "cron scaled scheduled")
}

/// Whether a field's name says that it holds a past or a desired state, and not the present one.
pub(super) fn is_past_or_desired(field: &str) -> bool {
    has_word(
        field,
        "desired events expected history initial previous prior requested target",
    )
}

/// Whether a reason says that a condition is false because its feature is not in use.
pub(super) fn is_switched_off(reason: &str) -> bool {
    let joined = words(reason).concat();
    let phrases = [
        "disabled",
        "skipped",
        "notapplicable",
        "notconfigured",
        "notenabled",
        "notneeded",
        "notrequired",
    ];
    phrases.iter().any(|phrase| joined.contains(phrase))
}
