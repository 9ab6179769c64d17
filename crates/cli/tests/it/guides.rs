//! Each guide, from top to bottom, as a newcomer would follow it.

use std::net::TcpListener;

use crate::User;
use crate::docs::{blocks_of, pages};
use crate::shell::Shell;

/// A guide that names one of these is in the second tier.
const PROGRAMS: [&str; 5] = ["`curl`", "`git`", "`openssl`", "`python3`", "`sqlite3`"];
/// The ports in the guides, which something else may have here.
const PORTS: [&str; 2] = ["8080", "8081"];

fn follow_guides(with_programs: bool) {
    let guides = pages("docs/guides").into_iter().map(|it| std::fs::read_to_string(it).unwrap());
    let needs_programs = |page: &String| PROGRAMS.iter().any(|it| page.contains(it));
    let guides = Vec::from_iter(guides.filter(|it| needs_programs(it) == with_programs));
    assert!(!guides.is_empty());
    guides.iter().for_each(|page| follow(&with_free_ports(page)));
}

/// A block is a transcript, or else the file that the words before it name.
fn follow(page: &str) {
    let user = User::new();
    let mut shell = Shell::new(&user);
    for block in blocks_of(page) {
        if block.language == "console" {
            shell.follow(block.text);
            continue;
        }
        let named = block.lead.trim_end().strip_suffix("`:").and_then(|it| it.rsplit('`').next());
        user.write(
            named.unwrap_or_else(|| panic!("no file is named for\n{}", block.text)),
            block.text,
        );
    }
}

fn with_free_ports(page: &str) -> String {
    let free = PORTS.map(|_| TcpListener::bind("127.0.0.1:0").unwrap());
    let words = page.split_inclusive(|it: char| !it.is_ascii_digit()).map(|word| {
        let number = word.trim_end_matches(|it: char| !it.is_ascii_digit());
        match PORTS.iter().position(|it| *it == number) {
            Some(index) => {
                word.replace(number, &free[index].local_addr().unwrap().port().to_string())
            }
            None => word.to_owned(),
        }
    });
    words.collect()
}

#[test]
fn each_guide_that_needs_only_a_shell_works_as_it_is_written() {
    follow_guides(false);
}

#[test]
#[ignore = "needs curl, git, openssl, python3 and sqlite3"]
fn each_other_guide_works_as_it_is_written() {
    follow_guides(true);
}
