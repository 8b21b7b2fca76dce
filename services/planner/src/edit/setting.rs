//! Storing profiles, kind rules and region distances.

use jiff::Timestamp;
use skerry_api::convert::setting_etag;
use skerry_model::{
    Name,
    profile::Profile,
    setting::{Setting, SettingValue},
    text,
};
use skerry_runtime::{ServiceError, request::check_etag};

use crate::Planner;

pub(crate) fn missing_profile(name: &str) -> ServiceError {
    ServiceError::NotFound(format!("profile {name}"))
}

impl Planner {
    /// A profile, and how it is stored unless it is the built-in one.
    pub(crate) async fn profile(
        &self,
        name: &str,
    ) -> Result<(Profile, Option<Setting>), ServiceError> {
        let stored = self
            .store
            .get::<Setting>(&SettingValue::profile_key(name))
            .await?;
        let profile = stored
            .as_ref()
            .and_then(Setting::profile)
            .map(|(_, profile)| profile);
        let profile = profile
            .or((name == Profile::DEFAULT).then(Profile::built_in))
            .ok_or_else(|| missing_profile(name))?;
        Ok((profile.clone(), stored))
    }

    pub(crate) async fn set(
        &self,
        value: SettingValue,
        etag: &str,
        must_exist: bool,
        validate_only: bool,
    ) -> Result<Setting, ServiceError> {
        let mut tx = self.store.begin().await?;
        let present = tx.lock_setting(&value.key()).await?;
        check_etag(etag, present.as_ref().map(setting_etag), value.key())?;
        let setting = match present {
            Some(present) if present.value == value => return Ok(present),
            None if must_exist => return Err(ServiceError::NotFound(value.key())),
            _ => Setting {
                value,
                update_time: Timestamp::now(),
            },
        };
        tx.put_setting(&setting).await?;
        tx.commit_unless(validate_only).await?;
        Ok(setting)
    }

    pub(crate) async fn remove_kind_rule(
        &self,
        name: &str,
        etag: &str,
        validate_only: bool,
    ) -> Result<(), ServiceError> {
        let (mut tx, key) = (self.store.begin().await?, SettingValue::kind_rule_key(name));
        let present = tx
            .lock_setting(&key)
            .await?
            .ok_or_else(|| ServiceError::NotFound(format!("kind rule {name}")))?;
        check_etag(etag, Some(setting_etag(&present)), &key)?;
        tx.delete_setting(&key).await?;
        Ok(tx.commit_unless(validate_only).await?)
    }

    pub(crate) async fn remove_profile(
        &self,
        name: &Name,
        etag: &str,
        validate_only: bool,
    ) -> Result<(), ServiceError> {
        let (mut tx, key) = (self.store.begin().await?, SettingValue::profile_key(name));
        let present = match tx.lock_setting(&key).await? {
            None if name.as_str() == Profile::DEFAULT => {
                return Err(ServiceError::Precondition(
                    "the built-in profile cannot be deleted".into(),
                ));
            }
            present => present.ok_or_else(|| missing_profile(name.as_str()))?,
        };
        check_etag(etag, Some(setting_etag(&present)), &key)?;
        let users = text::list_up_to(tx.policies_with_profile(&key).await?, 10);
        if !users.is_empty() {
            return Err(ServiceError::Precondition(format!(
                "profile {name} is used by policy {users}; give it another first"
            )));
        }
        tx.delete_setting(&key).await?;
        Ok(tx.commit_unless(validate_only).await?)
    }
}
