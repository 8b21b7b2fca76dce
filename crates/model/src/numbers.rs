//! The counters that order changes. Each is its own type, so that one is never compared with another.

use serde::{Deserialize, Serialize};

macro_rules! counter {
    ($(#[$doc:meta])* $type:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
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
    /// Rises with each change to a resource. An application's also rises when its policy changes.
    Generation
);
counter!(
    /// Rises when an application's manifests change in anything but a replica count.
    RevisionNumber
);
counter!(
    /// A decision's place in its application's history.
    DecisionNumber
);
counter!(
    /// Orders one application's assignments. It is never below the time in milliseconds, so it keeps rising even
    /// when the application is deleted and made again, or the database is restored.
    Serial
);
