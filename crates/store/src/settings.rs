//! The planner's table of profiles, kind rules and region distances.

use std::collections::{BTreeMap, BTreeSet};

use skerry_model::{
    ObjectKey,
    kind_rule::{KindRule, KindRules},
    setting::{Setting, SettingValue},
};

use crate::{
    Error, PgConnection, Result, Store, Tx, encode,
    feed::{Loaded, Watchable},
    page::{Page, PageRequest, Row},
};

impl Watchable for Setting {
    type Key = String;
    const FEED: &'static str = "settings";
    const NOUN: &'static str = "the setting";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT key, document::text AS "document!" FROM settings WHERE key = ANY($1)"#,
            keys
        );
        Ok(Loaded::all(rows.fetch_all(connection).await?))
    }
}

impl Store {
    /// The settings whose keys start with `prefix`.
    pub async fn settings(&self, prefix: &str, page: &PageRequest) -> Result<Page<Setting>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT key, document::text AS "document!" FROM settings
               WHERE starts_with(key, $1) AND key > $2 ORDER BY key LIMIT $3"#,
            prefix,
            page.after,
            page.limit(),
        );
        page.of(rows.fetch_all(&self.pool).await?)
    }

    /// Those of the named rules that exist.
    pub async fn kind_rules(
        &self,
        names: impl IntoIterator<Item = String>,
    ) -> Result<StoredKindRules> {
        let keys: BTreeSet<String> = names.into_iter().map(SettingValue::kind_rule_key).collect();
        let mut stored = StoredKindRules::default();
        if keys.is_empty() {
            return Ok(stored);
        }
        for loaded in Setting::load(&mut *self.pool.acquire().await?, &Vec::from_iter(keys)).await?
        {
            let key = loaded.key.clone();
            match loaded.whole() {
                Ok(setting) => stored
                    .readable
                    .extend(setting.kind_rule().map(|rule| (rule.name(), rule.clone()))),
                Err(error) => _ = stored.errors.insert(key, error.to_string()),
            }
        }
        Ok(stored)
    }

    /// Why each setting that is not understood whole cannot be read.
    pub async fn unreadable_settings(&self) -> Result<Vec<Error>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT key, document::text AS "document!" FROM settings ORDER BY key"#
        );
        let settings: Vec<Loaded<Setting>> = Loaded::all(rows.fetch_all(&self.pool).await?);
        Ok(settings
            .into_iter()
            .filter_map(|loaded| loaded.whole().err())
            .collect())
    }
}

/// The kind rules that were asked for. One that cannot be read fails only the applications that have its kind.
#[derive(Default)]
pub struct StoredKindRules {
    pub readable: KindRules,
    /// By the key of the setting.
    errors: BTreeMap<String, String>,
}

impl StoredKindRules {
    /// Fails if the rule for one of these objects cannot be read.
    pub fn check<'a>(&self, objects: impl IntoIterator<Item = &'a ObjectKey>) -> Result<()> {
        if self.errors.is_empty() {
            return Ok(());
        }
        for object in objects {
            if let Some(error) = self
                .errors
                .get(&SettingValue::kind_rule_key(KindRule::name_for(object)))
            {
                return Err(Error::NotUnderstood(error.clone()));
            }
        }
        Ok(())
    }
}

impl Tx {
    pub async fn kind_rule(&mut self, name: &str) -> Result<Option<KindRule>> {
        let Some(loaded) = Setting::load(&mut self.inner, &[SettingValue::kind_rule_key(name)])
            .await?
            .pop()
        else {
            return Ok(None);
        };
        Ok(loaded.whole()?.kind_rule().cloned())
    }

    /// The module `locks` says where this comes among a transaction's locks.
    pub async fn lock_setting(&mut self, key: &str) -> Result<Option<Setting>> {
        self.lock_name("settings", key).await?;
        Setting::load(&mut self.inner, &[key.into()])
            .await?
            .pop()
            .map(Loaded::whole)
            .transpose()
    }

    pub async fn put_setting(&mut self, setting: &Setting) -> Result<()> {
        self.put_setting_document(setting.value.key(), encode(setting)?)
            .await
    }

    pub(crate) async fn put_setting_document(
        &mut self,
        key: String,
        document: String,
    ) -> Result<()> {
        sqlx::query!(
            "INSERT INTO settings (key, document) VALUES ($1, $2::text::json)
             ON CONFLICT (key) DO UPDATE SET document = excluded.document",
            key,
            document,
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Setting::FEED, [key], false);
        Ok(())
    }

    pub async fn delete_setting(&mut self, key: &str) -> Result<()> {
        sqlx::query!("DELETE FROM settings WHERE key = $1", key)
            .execute(&mut *self.inner)
            .await?;
        self.changed(Setting::FEED, [key.into()], true);
        Ok(())
    }

    /// The policies that name a profile, as `namespace/name`.
    pub async fn policies_with_profile(&mut self, key: &str) -> Result<Vec<String>> {
        let ids = sqlx::query_scalar!(
            "SELECT id FROM policies WHERE profile = $1 ORDER BY id",
            key
        );
        Ok(ids.fetch_all(&mut *self.inner).await?)
    }
}
