//! `skerry kind-rule`: stores or deletes the rules that tell Skerry how to treat custom kinds.

use anyhow::{Result, ensure};
use serde_json::json;
use skerry_api::{resource, v1};

use crate::{
    api_client::ApiClient,
    args::{Files, Global},
    input::Input,
    output::join,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store rules. Health and sums count at once; paths, from each application's next apply
    Apply(Files),
    /// Delete a rule
    Delete {
        /// The kind and its group, such as Widget.example.com
        name: String,
    },
}

pub async fn run(command: Command, global: &Global) -> Result<()> {
    let api = ApiClient::open(global)?;
    match command {
        Command::Apply(files) => {
            let input = Input::read(&files, &global.namespace)?;
            let has_only_rules =
                !input.rules.is_empty() && input.policy.is_none() && input.manifests.is_empty();
            ensure!(
                has_only_rules,
                "expected KindRules and nothing else; manifests go to `skerry apply`"
            );
            let mut stored = Vec::new();
            for rule in &input.rules {
                let kind_rule = Some(v1::KindRule {
                    spec: Some(rule.into()),
                    ..Default::default()
                });
                let request = v1::UpdateKindRuleRequest {
                    kind_rule,
                    allow_missing: true,
                    validate_only: false,
                };
                let response = api
                    .call(async |client| client.policies().update_kind_rule(request.clone()).await)
                    .await?;
                stored.push(response);
            }
            let lines = input
                .rules
                .iter()
                .map(|rule| format!("kind rule {} stored", rule.name()));
            global
                .output
                .print(&json!({"kindRules": stored}), || join(lines, "\n"))
        }
        Command::Delete { name } => {
            let request = v1::DeleteKindRuleRequest {
                name: resource::kind_rule(&name),
                ..Default::default()
            };
            api.call(async |client| client.policies().delete_kind_rule(request.clone()).await)
                .await?;
            global
                .output
                .print(&json!({}), || format!("kind rule {name} deleted"))
        }
    }
}
