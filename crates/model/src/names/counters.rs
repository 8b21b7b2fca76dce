//! The counters that order changes. Each is a type of its own, so that one is never compared with
//! another by mistake.

use serde::{Deserialize, Serialize};

/// Defines a counter: an integer that starts at 0 and only rises.
macro_rules! counter {
    ($(#[$doc:meta])* $type:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $type(pub i64);

        impl $type {
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0 + 1)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

counter!(
    /// The version of a resource, like `metadata.generation`. It rises with each change to the
    /// resource. An application's also rises when its policy changes.
    Generation
);
counter!(
    /// The version of an application's manifests. It rises when they change in anything but a
    /// replica count.
    RevisionNumber
);
counter!(
    /// The place in an application's history of one of the planner's decisions on where it runs.
    DecisionNumber
);
counter!(
    /// The version of an assignment, which is what one cluster must hold of one application.
    /// Serials order all the assignments of one application. A new serial is never below the time
    /// in milliseconds, so it keeps rising even when the application is deleted and created again,
    /// or the database is restored.
    Serial
);
