//! The planner's table of profiles, kind rules and region distances.

use skerry_model::{
    controls::Controls,
    kind_rule::KindRules,
    setting::{Setting, Value},
};
use sqlx::PgConnection;

use crate::{
    Result, Store, Tx, encode,
    feed::{Fed, Loaded},
    page::{Page, PageRequest, Row},
};

impl Fed for Setting {
    type Key = String;
    const FEED: &'static str = "settings";

    async fn load(connection: &mut PgConnection, keys: &[String]) -> Result<Vec<Loaded<Self>>> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT key, document::text AS "document!" FROM settings WHERE key = ANY($1)"#,
            keys
        );
        Loaded::all(rows.fetch_all(connection).await?)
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

    pub async fn controls(&self) -> Result<Controls> {
        Ok(self.get::<Setting>(&Value::CONTROLS_KEY.to_owned()).await?.map(Setting::into_controls).unwrap_or_default())
    }

    /// Those of the named rules that exist.
    pub async fn kind_rules(&self, names: impl IntoIterator<Item = String>) -> Result<KindRules> {
        let keys = Vec::from_iter(std::collections::BTreeSet::from_iter(names.into_iter().map(Value::kind_rule_key)));
        let found =
            if keys.is_empty() { Vec::new() } else { Setting::load(&mut *self.pool.acquire().await?, &keys).await? };
        Ok(found.iter().filter_map(|it| it.value.kind_rule()).map(|rule| (rule.name(), rule.clone())).collect())
    }
}

impl Tx {
    /// A transaction that locks a policy too locks that first.
    pub async fn lock_setting(&mut self, key: &str) -> Result<Option<Setting>> {
        self.lock_name("settings", key).await?;
        Ok(Setting::load(&mut self.inner, &[key.into()]).await?.pop().map(|loaded| loaded.value))
    }

    pub async fn put_setting(&mut self, setting: &Setting) -> Result<()> {
        sqlx::query!(
            "INSERT INTO settings (key, document) VALUES ($1, $2::text::json)
             ON CONFLICT (key) DO UPDATE SET document = excluded.document",
            setting.value.key(),
            encode(setting)?,
        )
        .execute(&mut *self.inner)
        .await?;
        self.changed(Setting::FEED, [setting.value.key()], false);
        Ok(())
    }

    pub async fn delete_setting(&mut self, key: &str) -> Result<()> {
        sqlx::query!("DELETE FROM settings WHERE key = $1", key).execute(&mut *self.inner).await?;
        self.changed(Setting::FEED, [key.into()], true);
        Ok(())
    }

    /// The policies that name a profile, as `namespace/name`.
    pub async fn policies_with_profile(&mut self, key: &str) -> Result<Vec<String>> {
        let ids = sqlx::query_scalar!("SELECT id FROM policies WHERE profile = $1 ORDER BY id", key);
        Ok(ids.fetch_all(&mut *self.inner).await?)
    }
}
