//! One manual page for all the commands.

use clap::{Arg, Command};
use roff::{Inline, Roff, bold, italic, roman};

/// The heading of the options that several commands share, which are described once.
const SOURCES: &str = "Sources";

const ENVIRONMENT: [(&str, &str); 7] = [
    ("TOOLWEIR_PRINCIPAL", "Act as this subject in place of the local user."),
    ("TOOLWEIR_TENANT", "Act within this tenant."),
    ("TOOLWEIR_SCOPES", "Have only these scopes, parted by spaces or commas."),
    ("TOOLWEIR_PURPOSE", "The caller's stated purpose, for policy rules."),
    ("TOOLWEIR_LOG", "The level of the log on standard error: off, error, warn, info or debug."),
    (
        "XDG_STATE_HOME",
        "Holds toolweir/NAME, the state folder of each server; ~/.local/state by default.",
    ),
    ("NO_COLOR", "If it is set, nothing is printed in colour."),
];

const EXIT_STATUS: [(&str, &str); 3] =
    [("0", "Success."), ("1", "The work failed."), ("2", "The usage or the config is wrong.")];

pub fn page(cli: Command) -> String {
    let mut cli = cli.disable_help_subcommand(true);
    cli.build();
    let commands = Vec::from_iter(cli.get_subcommands().filter(|it| !it.is_hide_set()));
    let (name, mut page) = (cli.get_name(), Roff::new());
    let version = format!("{name} {}", cli.get_version().unwrap_or_default());
    // The date is left empty, so that a build always gives the same page.
    page.control("TH", [&name.to_uppercase(), "1", "\"\"", &version]);
    page.control("nh", []).control("ad", ["l"]);
    page.control("SH", ["NAME"]).text([roman(format!("{name} - {}", about(&cli)))]);

    page.control("SH", ["SYNOPSIS"]);
    for command in &commands {
        page.text(synopsis(name, command)).control("br", []);
    }
    page.text([bold(name), roman(" ["), italic("COMMAND"), roman("] "), bold("--help")]);
    page.control("br", []).text([bold(format!("{name} --version"))]);

    page.control("SH", ["COMMANDS"]);
    for command in &commands {
        page.control("SS", [command.get_name()]).text([roman(format!("{}.", about(command)))]);
        arguments(command).filter(|it| !is_source(it)).for_each(|it| describe(&mut page, it));
    }
    page.control("SH", ["SOURCES"]);
    let serving = cli.find_subcommand("serve").into_iter().flat_map(arguments);
    serving.filter(|it| is_source(it)).for_each(|it| describe(&mut page, it));

    for (heading, entries) in [("ENVIRONMENT", &ENVIRONMENT[..]), ("EXIT STATUS", &EXIT_STATUS)] {
        page.control("SH", [heading]);
        for (term, meaning) in entries {
            page.control("TP", []).text([bold(*term)]).text([roman(*meaning)]);
        }
    }
    page.render()
}

fn about(command: &Command) -> String {
    let about = command.get_long_about().or(command.get_about()).unwrap_or_default();
    about.to_string().trim_end_matches('.').to_owned()
}

fn arguments(command: &Command) -> impl Iterator<Item = &Arg> {
    command.get_arguments().filter(|it| !it.is_hide_set() && it.get_id() != "help")
}

fn is_source(arg: &Arg) -> bool {
    arg.get_help_heading() == Some(SOURCES)
}

fn synopsis(name: &str, command: &Command) -> Vec<Inline> {
    let mut line = vec![bold(format!("{name} {}", command.get_name()))];
    let has_options = arguments(command).any(|it| !it.is_positional() && !is_source(it));
    let has_sources = arguments(command).any(is_source);
    for (group, _) in [("OPTIONS", has_options), ("SOURCES", has_sources)].iter().filter(|it| it.1)
    {
        line.extend([roman(" ["), italic(*group), roman("]")]);
    }
    for positional in arguments(command).filter(|it| it.is_positional()) {
        line.extend([roman(" "), italic(positional.to_string())]);
    }
    line
}

fn describe(page: &mut Roff, arg: &Arg) {
    let short = arg.get_short().filter(|_| arg.get_long().is_some()).map(|it| format!("-{it}, "));
    let help = arg.get_long_help().or(arg.get_help()).unwrap_or_default();
    page.control("TP", []).text([bold(format!("{}{arg}", short.unwrap_or_default()))]);
    page.text([roman(format!("{}.", help.to_string().trim_end_matches('.')))]);
    if !arg.get_action().takes_values() {
        return;
    }
    let values = arg.get_possible_values();
    let values =
        Vec::from_iter(values.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name()));
    if !values.is_empty() {
        page.text([roman(format!("One of: {}.", values.join(", ")))]);
    }
    for default in arg.get_default_values() {
        page.text([roman(format!("The default is {}.", default.display()))]);
    }
}
