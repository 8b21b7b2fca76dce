//! Stores the controls: the one row of settings that holds the fleet-wide switches, such as the
//! freeze.
//!
//! Unlike any other setting, this row is used and changed even if a newer release has added to it:
//! the freeze must always work, and one row must not stop every application. What is not understood
//! is kept.
//!
//! While the fleet is frozen, Skerry writes nothing to any member cluster.

use jiff::Timestamp;
use skerry_model::spec::{
    controls::Controls,
    setting::{Setting, SettingValue},
};

use crate::{
    Result, Store, Tx,
    db::{
        document::{self, encode},
        pool::PgConnection,
    },
};

async fn stored_document(connection: &mut PgConnection) -> Result<Option<String>> {
    let query = sqlx::query_scalar!(
        r#"SELECT document::text AS "document!" FROM settings WHERE key = $1"#,
        SettingValue::CONTROLS_KEY
    );
    Ok(query.fetch_optional(connection).await?)
}

/// Decodes the row, or returns `None` unless it says plainly whether the fleet is frozen.
fn read_setting(text: &str) -> Option<Setting> {
    let tree: serde_json::Value = serde_json::from_str(text).ok()?;
    if !tree["value"]["controls"]["frozen"].is_boolean() {
        return None;
    }
    document::decode_lossy(text)
}

/// Decodes the controls. With no row they are the defaults, but a row that does not say whether the
/// fleet is frozen counts as a freeze.
fn read_controls(text: Option<&str>) -> Controls {
    let Some(text) = text else {
        return Controls::default();
    };
    match read_setting(text) {
        Some(setting) => setting.into_controls(),
        None => Controls {
            frozen: true,
            ..Controls::default()
        },
    }
}

impl Store {
    pub async fn controls(&self) -> Result<Controls> {
        let text = stored_document(&mut *self.pool.acquire().await?).await?;
        Ok(read_controls(text.as_deref()))
    }
}

impl Tx {
    /// Locks the switches, changes them, and returns them as they then are.
    pub async fn update_controls(
        &mut self,
        change: impl FnOnce(&mut Controls),
    ) -> Result<Controls> {
        self.lock_name("settings", SettingValue::CONTROLS_KEY)
            .await?;
        let text = stored_document(&mut self.inner).await?;
        let before = read_controls(text.as_deref());
        let mut after = before.clone();
        change(&mut after);
        if after == before {
            return Ok(after);
        }

        let setting = Setting {
            value: SettingValue::Controls(after.clone()),
            update_time: Timestamp::now(),
        };
        let rewritten = if let Some(text) = &text
            && let Some(stored) = read_setting(text)
        {
            document::rewrite(text, &stored, &setting)?
        } else {
            encode(&setting)?
        };
        self.put_setting_document(SettingValue::CONTROLS_KEY.into(), rewritten)
            .await?;
        Ok(after)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_fleet_is_frozen_unless_the_row_plainly_says_that_it_is_not() {
        let is_frozen = |controls| {
            let row =
                json!({"value": {"controls": controls}, "updateTime": "2026-01-01T00:00:00Z"});
            read_controls(Some(&row.to_string())).frozen
        };
        assert!(!read_controls(None).frozen);
        assert!(!is_frozen(json!({"frozen": false, "newSwitch": true})));
        assert!(is_frozen(json!({"frozen": true, "newSwitch": true})));
        assert!(is_frozen(json!({"frozen": "Partly"})));
        assert!(is_frozen(json!(7)));
    }
}
