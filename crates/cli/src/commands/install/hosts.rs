//! What differs from one host to the next.

use std::fmt;
use std::path::PathBuf;

use clap::ValueEnum;
use etcetera::BaseStrategy;
use serde::Serialize;

use super::json::Dialect;
use crate::Failure;

/// Hosts put it before each tool's name, and a model takes 64 characters in all.
const LONGEST_DEFAULT_NAME: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Host {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    Vscode,
    Codex,
    Gemini,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// This project, in a file in the working folder
    Project,
    /// This project, in your own settings; claude-code only
    Local,
    /// All your projects
    User,
}

#[derive(Clone, Copy)]
pub enum Format {
    Json(Dialect),
    Toml,
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ClaudeCode => "Claude Code",
            Self::ClaudeDesktop => "Claude Desktop",
            Self::Cursor => "Cursor",
            Self::Vscode => "VS Code",
            Self::Codex => "Codex",
            Self::Gemini => "Gemini CLI",
        })
    }
}

impl Host {
    pub fn format(self) -> Format {
        let json = |bom, comments, trailing_commas| {
            Format::Json(Dialect { bom, comments, trailing_commas })
        };
        match self {
            Self::ClaudeCode => json(true, false, false),
            Self::ClaudeDesktop => json(false, false, false),
            Self::Gemini => json(false, true, false),
            Self::Cursor | Self::Vscode => Format::Json(Dialect::WIDEST),
            Self::Codex => Format::Toml,
        }
    }

    /// The key that holds its servers.
    pub fn key(self) -> &'static str {
        match self {
            Self::Vscode => "servers",
            Self::Codex => "mcp_servers",
            _ => "mcpServers",
        }
    }

    /// Whether an entry has `type`.
    pub fn names_transport(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::Cursor | Self::Vscode)
    }

    /// Its file within a project, if it knows of projects.
    pub fn project_file(self) -> Option<PathBuf> {
        let names: &[_] = match self {
            Self::ClaudeCode => &[".mcp.json"],
            Self::ClaudeDesktop => return None,
            Self::Cursor => &[".cursor", "mcp.json"],
            Self::Vscode => &[".vscode", "mcp.json"],
            Self::Codex => &[".codex", "config.toml"],
            Self::Gemini => &[".gemini", "settings.json"],
        };
        Some(names.iter().collect())
    }

    pub fn user_file(self) -> Result<PathBuf, Failure> {
        let folders = etcetera::base_strategy::choose_native_strategy()
            .map_err(|_| Failure::usage(format!("there is no home folder to find {self} in")))?;
        let home = folders.home_dir();
        // Where Electron keeps an app's settings.
        let apps =
            if cfg!(target_os = "macos") { folders.data_dir() } else { folders.config_dir() };
        Ok(match self {
            Self::ClaudeCode => {
                let moved = folder_in("CLAUDE_CONFIG_DIR");
                let older = moved.clone().unwrap_or(home.join(".claude")).join(".config.json");
                if older.exists() {
                    older
                } else {
                    moved.unwrap_or(home.into()).join(".claude.json")
                }
            }
            Self::ClaudeDesktop => {
                let file = |apps: PathBuf| apps.join("Claude").join("claude_desktop_config.json");
                let packaged = packaged_desktop_folders().map(file).find(|it| it.exists());
                packaged.unwrap_or(file(apps))
            }
            Self::Cursor => home.join(".cursor").join("mcp.json"),
            Self::Vscode => {
                let portable = folder_in("VSCODE_PORTABLE").map(|it| it.join("user-data"));
                let data =
                    portable.unwrap_or(folder_in("VSCODE_APPDATA").unwrap_or(apps).join("Code"));
                data.join("User").join("mcp.json")
            }
            Self::Codex => {
                folder_in("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml")
            }
            Self::Gemini => folder_in("GEMINI_CLI_HOME")
                .unwrap_or(home.into())
                .join(".gemini")
                .join("settings.json"),
        })
    }

    /// Whether it would take part of `text` for a variable. None of them has a way to escape one.
    pub fn expands(self, text: &str) -> bool {
        let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
        let after_dollars = || text.split('$').skip(1);
        match self {
            Self::ClaudeDesktop | Self::Codex => false,
            Self::ClaudeCode | Self::Cursor | Self::Vscode => text.contains("${"),
            Self::Gemini => after_dollars().any(|it| it.starts_with(|c| c == '{' || is_word(c))),
        }
    }

    /// Says why an entry cannot have this name.
    pub fn check_name(self, name: &str) -> Result<(), String> {
        const CLAUDE_S_OWN: [&str; 3] = ["claude-in-chrome", "computer-use", "workspace"];
        if self == Self::ClaudeCode && CLAUDE_S_OWN.contains(&name) {
            return Err(format!("{self} keeps that name for itself"));
        }
        match (name.is_empty() || !name.chars().all(|it| self.allows(it)), self) {
            (true, Self::Gemini) => Err(format!(
                "a name is letters, digits and `-`; {self}'s policy rules misread one with `_`"
            )),
            (true, _) => Err("a name is letters, digits, `-` and `_`".into()),
            (false, _) => Ok(()),
        }
    }

    /// The name that is nearest to `text`.
    pub fn name_from(self, text: &str) -> String {
        let words = text.split(|it| it == '-' || !self.allows(it)).filter(|it| !it.is_empty());
        let mut name = Vec::from_iter(words).join("-");
        name.truncate(LONGEST_DEFAULT_NAME);
        let name = name.trim_end_matches('-');
        match self.check_name(name) {
            Ok(()) => name.into(),
            Err(_) => format!("{name}-toolweir").trim_start_matches('-').into(),
        }
    }

    fn allows(self, it: char) -> bool {
        it.is_ascii_alphanumeric() || it == '-' || (it == '_' && self != Self::Gemini)
    }

    /// What is left for a person to do once the entry is there.
    pub fn next_step(self, scope: Scope) -> &'static str {
        match (self, scope) {
            (Self::ClaudeCode, Scope::Project) => {
                "start `claude` in this folder, and approve the server when it asks"
            }
            (Self::ClaudeCode, _) => "start `claude` again; /mcp shows the server",
            (Self::ClaudeDesktop, _) => {
                "quit Claude Desktop, not only its window, and start it again"
            }
            (Self::Cursor, _) => "restart Cursor, and turn the server on in its MCP settings",
            (Self::Vscode, _) => {
                "run \"MCP: List Servers\" in VS Code, start the server, and trust it when asked"
            }
            (Self::Codex, Scope::Project) => {
                "start `codex` in this folder and trust the project, or it ignores the file"
            }
            (Self::Codex, _) => "start `codex` again; /mcp shows the server",
            (Self::Gemini, _) => {
                "start `gemini` again, and trust the folder that it runs in; /mcp shows the server"
            }
        }
    }
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::path::absolute(std::env::var_os(variable)?).ok()
}

/// Windows gives a packaged app its own copy of AppData, whose files hide those of the real one.
fn packaged_desktop_folders() -> impl Iterator<Item = PathBuf> {
    let local = folder_in("LOCALAPPDATA").filter(|_| cfg!(windows));
    let packages = local.and_then(|it| it.join("Packages").read_dir().ok());
    (packages.into_iter().flatten().flatten())
        .filter(|it| it.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|it| it.path().join("LocalCache").join("Roaming"))
}
