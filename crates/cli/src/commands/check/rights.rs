//! What one source can get at.

use std::path::Path;

use serde::Serialize;
use toolweir_commands::{Checked, Network};
use toolweir_notes::Notes;
use toolweir_sandbox::real_path;

use super::backends::is_remote;
use crate::{Failure, Setup, args};

#[derive(Default, Serialize)]
pub struct Rights {
    /// Whether any of its tools is an effect.
    pub effect: bool,
    /// The folders and databases that it can only read.
    pub reads: Vec<String>,
    /// Those that it can also change.
    pub writes: Vec<String>,
    /// What it connects to.
    pub reaches: Vec<String>,
}

impl Rights {
    pub fn of(
        setup: &Setup,
        flags: &args::Sources,
        name: &str,
        command: Option<&Checked>,
        effect: bool,
    ) -> Result<Self, Failure> {
        let (sources, config) = (&setup.sources, &setup.config);
        let mut rights = Self { effect, ..Self::default() };
        let mut data = Vec::new();
        let folders = sources.folders.iter().chain(sources.repos.iter().map(|it| it.files()));
        data.extend(folders.filter(|it| it.name() == name).map(|it| shown(it.root())));
        let texts = config.prompt_folders()?.into_iter().chain(config.skill_folders()?);
        data.extend(texts.filter(|it| it.name() == name).map(|it| shown(it.root())));
        let flagged = [("prompts", &flags.prompts), ("skills", &flags.skills)];
        data.extend(flagged.iter().filter(|it| it.0 == name).flat_map(|it| it.1).map(shown));
        for database in sources.databases.iter().filter(|it| it.name() == name) {
            let places = if is_remote(database) { &mut rights.reaches } else { &mut data };
            places.push(database.address().into());
        }
        let api = sources.apis().iter().find(|it| it.name() == name);
        rights.reaches.extend(api.and_then(|it| it.census().base_url.clone()));
        // Another source may have that name, where there are no notes.
        let is_other = api.is_some() || command.is_some() || !rights.reaches.is_empty();
        if name == Notes::SOURCE && data.is_empty() && !is_other {
            data.push(setup.store_name.clone());
        }
        *(if effect { &mut rights.writes } else { &mut rights.reads }) = data;
        command.inspect(|it| rights.add_command(it));
        Ok(rights)
    }

    fn add_command(&mut self, command: &Checked) {
        let network = match &command.sandbox {
            Some(reach) => {
                self.reads.extend(reach.read.iter().map(shown));
                self.writes.extend(reach.write.iter().map(shown));
                reach.network
            }
            None => {
                self.writes.push("all that this user can".into());
                Network::All
            }
        };
        self.reaches.extend(match network {
            Network::None => None,
            Network::Ip => Some("the network".into()),
            Network::All => Some("the network and Unix sockets".into()),
        });
    }
}

fn shown(path: impl AsRef<Path>) -> String {
    real_path(path.as_ref()).display().to_string()
}
