//! A command's arguments, with places for its parameters.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::Arg;
use crate::params::{Param, Words, is_name};

/// Linux's limit on one argument.
const LONGEST_ARGUMENT: usize = (128 << 10) - 1;
const LONGEST_LINE: usize = 1 << 20;

const SHELLS: [&str; 8] = ["ash", "bash", "csh", "dash", "fish", "ksh", "sh", "zsh"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Template {
    pub program: String,
    pub params: BTreeMap<String, Param>,
    groups: Vec<Vec<Argument>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Argument(Vec<Piece>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Piece {
    Text(String),
    Param(String),
}

impl Template {
    pub fn new(argv: &[Arg], params: BTreeMap<String, Param>) -> Result<Self, String> {
        let parse = |written: &String| Argument::parse(written, &params);
        let Some((Arg::One(program), rest)) = argv.split_first() else {
            return Err("argv must start with a program".into());
        };
        let program = parse(program)?.text().filter(|it| !it.is_empty());
        let program = program.ok_or("argv must start with a program, which is no parameter")?;
        let group = |arg: &Arg| match arg {
            Arg::One(one) => Ok(vec![parse(one)?]),
            Arg::Group(all) => all.iter().map(parse).collect(),
        };
        let groups = rest.iter().map(group).collect::<Result<_, String>>()?;
        let template = Self { program, params, groups };
        template.groups.iter().try_for_each(|it| template.check_lists(it))?;
        template.check_scripts()?;
        Ok(template)
    }

    fn check_lists(&self, group: &[Argument]) -> Result<(), String> {
        let lists = group.iter().flat_map(Argument::names).filter(|it| self.params[*it].is_list);
        match Vec::from_iter(BTreeSet::from_iter(lists))[..] {
            [one, other, ..] => {
                Err(format!("the lists {one} and {other} cannot share an argument or a group"))
            }
            _ => Ok(()),
        }
    }

    /// Text in the midst of a shell's script would be run. A whole script is its owner's choice.
    fn check_scripts(&self) -> Result<(), String> {
        let is_shell = |text: &str| {
            Path::new(text).file_name().is_some_and(|it| SHELLS.iter().any(|s| it == *s))
        };
        let mut arguments = self.groups.iter().flatten();
        let (mut in_options, mut takes_script) = (is_shell(&self.program), false);
        while let Some(argument) = arguments.next() {
            let text = argument.text().unwrap_or_default();
            if in_options && text.starts_with(['-', '+']) {
                let letters = if text.starts_with("--") { "" } else { &text };
                takes_script |= letters.contains('c');
                if letters.ends_with(['o', 'O']) || text == "--rcfile" || text == "--init-file" {
                    arguments.next();
                }
            } else if let Some(name) = argument.names().find(|name| self.params[*name].is_free)
                && takes_script
                && argument.0.len() > 1
            {
                return Err(format!(
                    "the shell would run what is in {{{name}}}; write \"$1\" in the script, \
                     and add \"sh\", \"{{{name}}}\" after it"
                ));
            } else {
                (in_options, takes_script) = (is_shell(&text), false);
            }
        }
        Ok(())
    }

    pub fn uses(&self, name: &str) -> bool {
        self.groups.iter().flatten().flat_map(Argument::names).any(|it| it == name)
    }

    /// The arguments for one run in the folder `cwd`.
    pub fn fill(&self, words: &Words, cwd: &Path) -> Result<Vec<String>, String> {
        let words = |name: &str| words.get(name).map_or(&[][..], Vec::as_slice);
        let (mut arguments, mut bytes) = (Vec::new(), 0);
        for group in &self.groups {
            let counts = group.iter().flat_map(Argument::names).map(|name| words(name).len());
            let is_left_out = counts.clone().any(|count| count == 0);
            for turn in 0..if is_left_out { 0 } else { counts.max().unwrap_or(1) } {
                let word = |name: &str| words(name).get(turn).unwrap_or(&words(name)[0]).as_str();
                for argument in group {
                    let filled = argument.fill(word);
                    self.check(argument, &filled, word, cwd)?;
                    bytes += filled.len() + 1 + size_of::<usize>();
                    if bytes > LONGEST_LINE {
                        return Err("The arguments are over the limit of 1 MiB.".into());
                    }
                    arguments.push(filled);
                }
            }
        }
        Ok(arguments)
    }

    fn check<'w>(
        &self,
        argument: &Argument,
        filled: &str,
        word: impl Fn(&str) -> &'w str,
        cwd: &Path,
    ) -> Result<(), String> {
        if let Some(name) = argument.names().find(|name| word(name).contains('\0')) {
            return Err(format!("{name} has a NUL character, which no argument can hold."));
        }
        if let Some(name) = argument.names().max_by_key(|name| word(name).len())
            && filled.len() > LONGEST_ARGUMENT
        {
            return Err(format!("{name} is over the limit of 128 KiB for one argument."));
        }
        let Some(Piece::Param(name)) = argument.0.first() else { return Ok(()) };
        let problem = match filled.split_at_checked(1) {
            _ if self.params[name].may_be_option(word(name)) => return Ok(()),
            Some(("-", _)) => "starts with `-`, so the program could take it for an option",
            Some(("@", file)) if cwd.join(file).is_file() => {
                "is `@` and a file's name, so the program could take its options from that file"
            }
            _ => return Ok(()),
        };
        Err(format!(
            "{name} {problem}. Write a file's name with `./` before it. Options need \
             `allow_options = true` on this parameter, in the server's config."
        ))
    }
}

impl Argument {
    /// Braces are only text unless they hold a name, and `{{name}}` is the text `{name}`.
    fn parse(written: &str, params: &BTreeMap<String, Param>) -> Result<Self, String> {
        if written.contains('\0') {
            return Err("argv has a NUL character".into());
        }
        let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), written);
        while let Some((before, after)) = rest.split_once('{') {
            text += before;
            let (name, beyond) = after.split_once('}').unwrap_or_default();
            rest = match (name.strip_prefix('{'), beyond.strip_prefix('}')) {
                (Some(name), Some(beyond)) if is_name(name) => {
                    text += &format!("{{{name}}}");
                    beyond
                }
                _ if params.contains_key(name) => {
                    pieces
                        .extend((!text.is_empty()).then(|| Piece::Text(std::mem::take(&mut text))));
                    pieces.push(Piece::Param(name.into()));
                    beyond
                }
                // `${name}` is some script's variable.
                _ if is_name(name) && !text.ends_with('$') => {
                    return Err(format!(
                        "{{{name}}} is not among its params; write {{{{{name}}}}} for that text"
                    ));
                }
                _ => {
                    text.push('{');
                    after
                }
            };
        }
        text += rest;
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        Ok(Self(pieces))
    }

    fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Param(name) => Some(name.as_str()),
            Piece::Text(_) => None,
        })
    }

    /// All of it, if it has no parameter.
    fn text(&self) -> Option<String> {
        self.names().next().is_none().then(|| self.fill(|_| ""))
    }

    fn fill<'w>(&self, word: impl Fn(&str) -> &'w str) -> String {
        self.0.iter().fold(String::new(), |filled, piece| match piece {
            Piece::Text(text) => filled + text,
            Piece::Param(name) => filled + word(name),
        })
    }
}
