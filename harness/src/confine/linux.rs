//! Confinement with Landlock and seccomp.

use std::{collections::BTreeMap, fs, io};

use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use rustix::{
    process::{self, DumpableBehavior, Pid, Signal},
    thread::{CapabilitySet, CapabilitySets, set_capabilities},
};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use super::Policy;

/// The first to tell Unix sockets apart by their path. Older kernels enforce what they can.
const NEWEST: ABI = ABI::V9;

/// On x86-64 each system call has a second number, with this bit set.
const X32: i64 = 0x4000_0000;

fn enforces(right: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(right).is_ok()
}

pub fn unconfinable() -> Option<String> {
    // Before that, a confined program could still empty any of the user's files.
    (!enforces(AccessFs::Truncate)).then(|| "that takes Landlock, as of Linux 6.2".to_owned())
}

pub fn restrict(policy: &Policy) -> anyhow::Result<()> {
    Ruleset::default()
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?
        .add_rules(path_beneath_rules(&policy.read, AccessFs::from_read(NEWEST)))?
        .add_rules(path_beneath_rules(&policy.write, AccessFs::from_all(NEWEST)))?
        .restrict_self()?;
    // Root's capabilities would let it read other processes' environments. Landlock has set
    // no_new_privs, so they do not come back at the next exec.
    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    Ok(seccompiler::apply_filter(&filter(
        policy.no_unix_sockets || !enforces(AccessFs::ResolveUnix),
    )?)?)
}

fn filter(no_unix_sockets: bool) -> anyhow::Result<BpfProgram> {
    let when = |argument, test, value: i32| {
        SeccompRule::new(vec![SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            test,
            value as u64,
        )?])
    };
    // The kernel's keyrings can hold the user's credentials.
    let mut refused = BTreeMap::from(
        [libc::SYS_add_key, libc::SYS_keyctl, libc::SYS_request_key].map(|call| (call, Vec::new())),
    );
    if no_unix_sockets {
        refused.insert(libc::SYS_socket, vec![when(0, SeccompCmpOp::Eq, libc::AF_UNIX)?]);
        // One end of a datagram pair can still send to any path, and io_uring can open sockets.
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW]
            .map(|kind| when(1, SeccompCmpOp::MaskedEq(0xf), kind));
        refused.insert(libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?);
        refused.insert(libc::SYS_io_uring_setup, Vec::new());
    }
    if cfg!(target_arch = "x86_64") {
        refused.extend(refused.clone().into_iter().map(|(call, rules)| (call | X32, rules)));
    }
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    Ok(SeccompFilter::new(
        refused,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()?)
}

pub fn hide_memory() -> io::Result<()> {
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Makes this process the parent of any descendant that loses its own, and has it told when its
/// own parent dies.
pub fn adopt_orphans() -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    Ok(process::set_parent_process_death_signal(Some(Signal::TERM))?)
}

pub fn children() -> Vec<Pid> {
    let own = std::process::id().to_string();
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The parent is the second field after the name, which may hold any byte.
        let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
        (after_name.split_whitespace().nth(1)? == own).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}
