//! The list of commands in `audit --help`, grouped by job. clap has only one heading for all commands.

use clap::{Command, builder::StyledStr};

/// The commands that serve one job.
struct Group {
    heading: &'static str,
    commands: &'static [&'static str],
}

const GROUPS: [Group; 8] = [
    Group { heading: "Prepare a study", commands: &["demo", "init", "check", "power", "register"] },
    Group { heading: "Run it", commands: &["run", "amend", "close", "submit", "merge"] },
    Group { heading: "Bring in work from elsewhere", commands: &["record", "import"] },
    Group {
        heading: "Check a run and get its numbers",
        commands: &["verify", "replay", "scan", "label", "analyze", "compare"],
    },
    Group { heading: "Look inside a run", commands: &["ls", "show", "cells", "view", "query"] },
    Group { heading: "Ask what if", commands: &["fork", "rescore", "diff"] },
    Group { heading: "Share a run", commands: &["pack", "unpack", "disclose", "export"] },
    Group { heading: "Set up", commands: &["key", "notary", "schema", "completions", "man"] },
];

/// How wide a line of help may be.
pub const MAX_WIDTH: usize = 100;

/// Gives the program a help text that lists its commands under the headings of their groups.
pub fn with_groups(program: Command) -> Command {
    let style = *program.get_styles().get_header();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for group in &GROUPS {
        template += &format!("{style}{}:{style:#}\n{}\n", group.heading, list(&program, group).ansi());
    }
    template += &format!("{style}Options:{style:#}\n{{options}}{{after-help}}");
    program.help_template(template)
}

/// Lets clap lay out the group's lines, as the help of a program that has only these commands.
fn list(program: &Command, group: &Group) -> StyledStr {
    let commands = group.commands.iter().filter_map(|name| program.find_subcommand(name)).cloned();
    Command::new("group")
        .subcommands(commands.zip(0..).map(|(command, place)| command.display_order(place)))
        .disable_help_subcommand(true)
        .max_term_width(MAX_WIDTH)
        .help_template("{subcommands}")
        .render_help()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::GROUPS;
    use crate::cli::Cli;

    #[test]
    fn each_command_is_in_exactly_one_group() {
        let program = Cli::command();
        let shown = program.get_subcommands().filter(|command| !command.is_hide_set());
        let mut commands: Vec<_> = shown.map(|command| command.get_name()).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|group| group.commands).copied().collect();
        commands.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(grouped, commands);
    }
}
