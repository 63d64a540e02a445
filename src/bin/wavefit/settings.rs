//! The command's flags for the compiler's table of options.

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use wavefit::Options;
use wavefit::settings::{Kind, SETTINGS, Setting};

pub struct Settings(pub Options);

fn is_on_by_default(setting: &Setting) -> bool {
    matches!(setting.kind, Kind::Switch(field) if *field(&mut Options::default()))
}

fn flag(setting: &Setting) -> Arg {
    let prefix = if is_on_by_default(setting) { "no-" } else { "" };
    let flag = Arg::new(setting.name).long(format!("{prefix}{}", setting.name.replace('_', "-"))).help(setting.help);
    match setting.kind {
        Kind::Switch(_) => flag.action(ArgAction::SetTrue),
        Kind::Count(_) => flag.value_name("N"),
        Kind::OneOf(names, _) => flag.value_name("NAME").value_parser(PossibleValuesParser::new(names)),
        Kind::AnyOf(names, _) => flag
            .value_name("NAME")
            .value_parser(PossibleValuesParser::new(names))
            .value_delimiter(',')
            .action(ArgAction::Append),
    }
}

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        command.args(SETTINGS.iter().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Settings::augment_args(command)
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut settings = Settings(Options::default());
        settings.update_from_arg_matches(matches).map(|()| settings)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in SETTINGS {
            if let Kind::Switch(field) = setting.kind {
                *field(&mut self.0) ^= matches.get_flag(setting.name);
                continue;
            }
            for text in matches.get_many::<String>(setting.name).into_iter().flatten() {
                setting
                    .set(&mut self.0, text)
                    .map_err(|problem| clap::Error::raw(ErrorKind::ValueValidation, problem))?;
            }
        }
        Ok(())
    }
}
