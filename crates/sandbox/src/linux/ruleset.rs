//! Grants as a Landlock ruleset.

use std::os::fd::OwnedFd;
use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope, make_bitflags,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};

use crate::{Grant, Grants};

/// The newest version whose rights are used.
const NEWEST: ABI = ABI::V6;

/// They hold nothing, so everyone may read and write them.
const DEVICES: [&str; 5] = ["/dev/full", "/dev/null", "/dev/random", "/dev/urandom", "/dev/zero"];

/// A ruleset with all that the kernel offers, which must be `oldest` at least.
pub(super) fn build(grants: &Grants, oldest: ABI) -> Result<RulesetCreated, String> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let required = required.handle_access(AccessFs::from_all(oldest)).map_err(|_| {
        let linux = if oldest == ABI::V1 { "5.13" } else { "6.2" };
        format!("this needs Linux {linux} or later, with Landlock enabled and allowed")
    })?;
    let devices = DEVICES.map(|it| (Path::new(it), AccessFs::ReadFile | AccessFs::WriteFile));
    let paths = grants.paths.iter().map(|(path, grant)| (&**path, access(*grant)));
    let rule = |(path, access)| Some(Ok::<_, RulesetError>(PathBeneath::new(open(path)?, access)));
    let create = || {
        (required.set_compatibility(CompatLevel::BestEffort))
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::Signal)?
            .create()?
            .add_rules(paths.chain(devices).filter_map(rule))
    };
    create().map_err(|error| format!("Landlock: {error}"))
}

/// Binds the calling thread, and whatever it starts.
pub(super) fn enforce(ruleset: RulesetCreated) -> Result<(), String> {
    match ruleset.restrict_self().map_err(|error| format!("Landlock: {error}"))?.ruleset {
        RulesetStatus::NotEnforced => Err("Landlock is not enforced".into()),
        RulesetStatus::PartiallyEnforced | RulesetStatus::FullyEnforced => Ok(()),
    }
}

fn access(grant: Grant) -> BitFlags<AccessFs> {
    match grant {
        Grant::List => AccessFs::ReadDir.into(),
        Grant::Read => AccessFs::from_read(NEWEST),
        Grant::Write => {
            AccessFs::from_write(NEWEST) & !make_bitflags!(AccessFs::{MakeBlock | MakeChar})
        }
    }
}

/// A path that has become a link since it was granted now leads to something that was not.
fn open(path: &Path) -> Option<OwnedFd> {
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok()
}
