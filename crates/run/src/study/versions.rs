//! The versions of the rules that a study file is read under.
//!
//! A run's plan has no defaults left in it. To match a stored plan, a study must be given the defaults of that time.

use super::{StudyFile, document::Key, file::ScorerType};
use sealrun_core::{
    Result,
    plan::{CapField, Rules},
};

/// The two differ in a fork or a rescore of an earlier version's run. That is a new run, of the same cells.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Versions {
    /// The rules of the plan.
    pub rules: Rules,
    /// The version whose defaults shape the agent's work.
    pub defaults: Rules,
}

impl From<Rules> for Versions {
    fn from(rules: Rules) -> Self {
        Self { rules, defaults: rules }
    }
}

impl Versions {
    /// Version 1 doesn't stream, always tells the budget, takes no provider from an address, prices a cache like
    /// other input, gives every set-up the network, hashes no script's imports, and reads files of tasks with `foreign::v1`.
    pub fn has_first_defaults(self) -> bool {
        self.defaults == Rules::V1
    }

    /// Whether a target keeps the digits that its file gives it.
    pub fn keeps_digits(self) -> bool {
        self.rules != Rules::V1
    }

    /// Refuses the keys that these rules don't know.
    pub fn check(self, root: &Key, file: &StudyFile) -> Result<()> {
        let here = "in a run that began under rules version 1";
        let of_tasks = file.tasks.as_ref().map(|it| ("tasks", &it.sheet, it.quoting, it.decimal));
        let of_selected = file.selected.as_ref().map(|it| ("selected", &it.sheet, it.quoting, it.decimal));
        for (table, sheet, quoting, decimal) in
            of_tasks.into_iter().chain(of_selected).filter(|_| self.has_first_defaults())
        {
            let given = [("sheet", sheet.is_some()), ("quoting", quoting.is_some()), ("decimal", decimal.is_some())];
            root.at(table).forbid(&given, here)?;
        }
        if self.rules != Rules::V1 {
            return Ok(());
        }
        let has_user = file.user.is_some() || file.arms.values().any(|arm| arm.user.is_some());
        root.forbid(&[("meanings", !file.meanings.is_empty()), ("user", has_user)], here)?;
        root.at("agent").forbid(&[("context", file.agent.context.is_some())], here)?;
        for tasks in file.tasks.iter() {
            root.at("tasks").forbid(&[("harbor", tasks.harbor.is_some()), ("images", tasks.images.is_some())], here)?;
        }
        for sandbox in file.sandbox.iter() {
            let given = [("lasting", sandbox.lasting.is_some()), ("setup_network", sandbox.setup_network.is_some())];
            root.at("sandbox").forbid(&given, here)?;
        }
        for (name, tool) in &file.tools {
            root.at("tools").at(name).forbid(&[("state", tool.state), ("images", tool.images.is_some())], here)?;
        }
        for (name, server) in &file.mcp {
            root.at("mcp")
                .at(name)
                .forbid(&[("state", !server.state.is_empty()), ("images", server.images.is_some())], here)?;
        }
        root.at("agent")
            .forbid(&[("roles", !file.agent.roles.is_empty()), ("prices", !file.agent.prices.is_empty())], here)?;
        for (name, model) in &file.models {
            root.at("models").at(name).forbid(&[("provider", model.provider.is_some())], here)?;
        }
        for (name, scorer) in &file.scorers {
            root.at("scorers").at(name).forbid(
                &[
                    ("substring", scorer.substring.is_some()),
                    ("reads_ignored", scorer.reads_ignored.is_some()),
                    ("models", scorer.models.is_some()),
                    ("against", scorer.against.is_some()),
                ],
                here,
            )?;
            let hint = "close the run, and use `audit rescore`";
            root.at("scorers").at(name).at("type").require(
                scorer.r#type != ScorerType::Tests,
                &format!("can't be `tests` {here}"),
                hint,
            )?;
        }
        Ok(())
    }
}

/// The cap's field for a host, as version 1 chose it.
pub fn first_cap_field(host: &str) -> CapField {
    let is_openai =
        host == "api.openai.com" || host.ends_with(".api.openai.com") || host.ends_with(".openai.azure.com");
    if is_openai { CapField::MaxCompletionTokens } else { CapField::MaxTokens }
}
