//! The deployment file's `aws` section.

use serde::{Deserialize, Serialize};

/// The periods that CloudWatch Logs takes.
const LOG_DAYS: [u32; 22] = [
    1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922,
    3288, 3653,
];

/// Where the functions run. What is left out has the template's default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Aws {
    /// The region.
    pub region: String,
    /// The AWS CLI profile that commands use.
    pub profile: Option<String>,
    /// The name of the cluster, if it is an EKS one in this account and region.
    pub eks: Option<String>,
    /// The functions' processor.
    #[serde(default)]
    pub architecture: Architecture,
    /// The S3 bucket that the zips go through; else one is made.
    pub bucket: Option<String>,
    /// Each function's memory.
    pub memory_mb: Option<u32>,
    /// How many polls can be open at once; 0 for no ceiling.
    pub poll_concurrency: Option<u32>,
    /// Where each route of the API begins to throttle.
    pub requests_per_second: Option<u32>,
    /// How long logs are kept.
    pub log_days: Option<u32>,
    /// Who hears of alarms.
    pub alarm_email: Option<String>,
    /// For a cluster whose API is private.
    pub vpc: Option<Vpc>,
}

/// A processor, as Lambda names it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Architecture {
    /// The cheaper one.
    #[default]
    Arm64,
    /// Intel and AMD.
    X86_64,
}

/// A network to put the functions in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Vpc {
    /// Subnets with a route out through NAT.
    pub subnets: Vec<String>,
    /// Groups that the cluster's API lets in.
    pub security_groups: Vec<String>,
}

impl Aws {
    /// Finds now what CloudFormation would refuse only after the build.
    pub fn check(&self) -> Result<(), String> {
        let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        let is_region = self.region.chars().all(plain)
            && self.region.split('-').count() >= 3
            && self.region.ends_with(|c: char| c.is_ascii_digit());
        let lacking = |vpc: &Vpc| vpc.subnets.is_empty() || vpc.security_groups.is_empty();
        Err(if !is_region {
            format!("`aws.region` is `{}`, which is not a region like us-east-1", self.region)
        } else if self.memory_mb.is_some_and(|size| !(128..=10240).contains(&size)) {
            "`aws.memory_mb` is from 128 to 10240".into()
        } else if self.requests_per_second == Some(0) {
            "`aws.requests_per_second` is at least 1".into()
        } else if self.log_days.is_some_and(|days| !LOG_DAYS.contains(&days)) {
            format!("`aws.log_days` is one of {LOG_DAYS:?}")
        } else if self.alarm_email.as_ref().is_some_and(|email| !email.contains('@')) {
            "`aws.alarm_email` is not an email address".into()
        } else if self.vpc.as_ref().is_some_and(lacking) {
            "`aws.vpc` needs at least one subnet and one security group".into()
        } else {
            return Ok(());
        })
    }
}
