//! The CloudFormation stack: what it needs of the account, its files, and its parameters.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use serde_json::Value;
use sprag_protocol::settings::{Architecture, Settings};
use sprag_sandbox::kubernetes::{install, kubeconfig};
use tokio::process::Command;

use super::tools::Tools;

const TEMPLATE: &str = include_str!("../../../infra/template.yaml");
/// Lambda keeps this much of an account's concurrency from being reserved.
const UNRESERVED: u64 = 100;

pub struct Stack<'a> {
    pub tools: &'a Tools<'a>,
    pub settings: &'a Settings,
}

/// The names of the template's functions.
fn functions() -> impl Iterator<Item = &'static str> {
    TEMPLATE.split("CodeUri: ../target/lambda/").skip(1).filter_map(|rest| rest.split('/').next())
}

fn path(path: &Path) -> anyhow::Result<&str> {
    path.to_str().with_context(|| format!("the path {} is not UTF-8", path.display()))
}

impl Stack<'_> {
    /// What CloudFormation says of the stack, if there is one.
    pub async fn describe(&self) -> anyhow::Result<Option<Value>> {
        let name = [self.settings.name.as_str()];
        let ask = self.tools.aws("cloudformation describe-stacks --stack-name", &name);
        Ok(self.tools.find(ask, "does not exist").await?.map(|found| found["Stacks"][0].clone()))
    }

    /// The API's address, in a description.
    pub fn url(described: &Value) -> Option<&str> {
        let outputs = described["Outputs"].as_array()?;
        outputs.iter().find(|output| output["OutputKey"] == "Url")?["OutputValue"].as_str()
    }

    /// Everything that can be found wrong is found before the build, which takes minutes.
    pub async fn deploy(&self, built: Option<&Path>) -> anyhow::Result<()> {
        let Self { tools, settings } = self;
        let identity = tools.ask(tools.aws("sts get-caller-identity", &[])).await?;
        let account = tools.text(&identity, "/Account", "ACCOUNT")?;
        let parameters = self.parameters();
        self.check_concurrency(&parameters).await?;
        let bucket = self.bucket(&account).await?;

        // The same layout as the source, so that the template's paths hold.
        let staged = tempfile::Builder::new().prefix("sprag-deploy-").tempdir()?;
        let [template, packaged, layer, zips] =
            ["infra/template.yaml", "packaged.yaml", "target/settings", "target/lambda"]
                .map(|name| staged.path().join(name));
        fs::create_dir_all(&layer)?;
        fs::create_dir_all(staged.path().join("infra"))?;
        fs::write(&template, TEMPLATE)?;
        let mut files = vec![("settings.json", serde_json::to_value(settings)?)];
        if let Some(name) = &tools.aws.eks {
            files.push(("eks.json", self.eks(name).await?));
        }
        for (name, content) in files {
            fs::write(layer.join(name), content.to_string())?;
            // The zip keeps this mode, and Lambda reads the layer as another user.
            fs::set_permissions(layer.join(name), PermissionsExt::from_mode(0o644))?;
        }
        std::os::unix::fs::symlink(self.zips(built).await?, zips)?;

        let (template, packaged) = (path(&template)?, path(&packaged)?);
        let package = [template, "--s3-bucket", &bucket, "--s3-prefix", &settings.name];
        let mut package = tools.aws("cloudformation package --template-file", &package);
        package.args(["--output-template-file", packaged]);
        tools.run(package).await?;
        let deploy = "cloudformation deploy --no-fail-on-empty-changeset --capabilities CAPABILITY_IAM --stack-name";
        let place = [&settings.name, "--template-file", packaged, "--s3-bucket", &bucket];
        let mut deploy = tools.aws(deploy, &place);
        deploy.arg("--parameter-overrides");
        deploy.args(parameters.iter().map(|(name, value)| format!("{name}={value}")));
        tools.run(deploy).await
    }

    /// Every parameter, since CloudFormation keeps the last value of one that is left out.
    fn parameters(&self) -> Vec<(&'static str, String)> {
        let (aws, cluster) = (self.tools.aws, self.settings.kubernetes.as_ref());
        let template: Value = serde_saphyr::from_str(TEMPLATE).expect("the template is YAML");
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let given = [
            ("Name", Some(self.settings.name.clone())),
            ("Architecture", Some(self.architecture().to_owned())),
            ("MemoryMb", number(aws.memory_mb)),
            ("PollConcurrency", number(aws.poll_concurrency)),
            ("RequestsPerSecond", number(aws.requests_per_second)),
            ("LogDays", number(aws.log_days)),
            ("AlarmEmail", aws.alarm_email.clone()),
            ("EksCluster", aws.eks.clone()),
            ("KubernetesGroup", cluster.map(install::group)),
            ("Subnets", aws.vpc.as_ref().map(|vpc| vpc.subnets.join(","))),
            ("SecurityGroups", aws.vpc.as_ref().map(|vpc| vpc.security_groups.join(","))),
        ];
        let usual = |name| crate::print::plain(&template["Parameters"][name]["Default"]);
        given.map(|(name, value)| (name, value.unwrap_or_else(|| usual(name)))).into()
    }

    fn architecture(&self) -> &'static str {
        match self.tools.aws.architecture {
            Architecture::Arm64 => "arm64",
            Architecture::X86_64 => "x86_64",
        }
    }

    /// New accounts have too little to reserve any, and CloudFormation says so only by rolling back.
    async fn check_concurrency(&self, parameters: &[(&str, String)]) -> anyhow::Result<()> {
        let polls = parameters.iter().find(|(name, _)| *name == "PollConcurrency");
        let polls: u64 = polls.expect("it is a parameter").1.parse()?;
        let account = self.tools.ask(self.tools.aws("lambda get-account-settings", &[])).await?;
        match account["AccountLimit"]["ConcurrentExecutions"].as_u64() {
            Some(limit) if polls > limit.saturating_sub(UNRESERVED) => bail!(
                "this account's Lambda concurrency is {limit}, too little to reserve {polls} for polls; raise that quota, or set `aws.poll_concurrency` to {} (0 is no ceiling)",
                limit.saturating_sub(UNRESERVED)
            ),
            _ => Ok(()),
        }
    }

    /// A kubeconfig with no credential in it: the functions sign their own.
    async fn eks(&self, name: &str) -> anyhow::Result<Value> {
        let tools = self.tools;
        let found = tools.ask(tools.aws("eks describe-cluster --name", &[name])).await?;
        ensure!(
            found["cluster"]["accessConfig"]["authenticationMode"] != "CONFIG_MAP",
            "the cluster takes no access entries; run: aws eks update-cluster-config --name {name} --access-config authenticationMode=API_AND_CONFIG_MAP"
        );
        ensure!(
            found["cluster"]["resourcesVpcConfig"]["endpointPublicAccess"] != false
                || tools.aws.vpc.is_some(),
            "the cluster's API is private; set `aws.vpc` to subnets and security groups that reach it"
        );
        let server = tools.text(&found, "/cluster/endpoint", "ENDPOINT")?;
        let authority = tools.text(&found, "/cluster/certificateAuthority/data", "CA")?;
        Ok(kubeconfig(&server, Some(&authority), None))
    }

    /// The folder of the functions' zips, which are built unless `built` has them.
    async fn zips(&self, built: Option<&Path>) -> anyhow::Result<PathBuf> {
        let folder = std::path::absolute(built.unwrap_or(Path::new("target/lambda")))?;
        if built.is_none() {
            ensure!(
                self.tools.dry_run || Path::new("functions/wake/Cargo.toml").exists(),
                "to build the functions, run this from the root of sprag's source; or name a release's with --functions DIR"
            );
            let mut build = Command::new("cargo");
            build.args("lambda build --release --locked --output-format zip".split(' '));
            build.arg(format!("--{}", self.architecture().replace('_', "-")));
            build.arg("--lambda-dir").arg(&folder);
            build.args(functions().flat_map(|name| ["--bin", name]));
            self.tools.run(build).await.context("the functions need cargo lambda to build")?;
        }
        for zip in functions().map(|name| folder.join(name).join("bootstrap.zip")) {
            ensure!(self.tools.dry_run || zip.is_file(), "there is no {}", zip.display());
        }
        Ok(folder)
    }

    async fn bucket(&self, account: &str) -> anyhow::Result<String> {
        let tools = self.tools;
        if let Some(bucket) = &tools.aws.bucket {
            return Ok(bucket.clone());
        }
        let bucket = format!("sprag-{account}-{}", tools.aws.region);
        // The name can be guessed, so a bucket that a stranger made under it must be refused.
        let own = [&bucket, "--expected-bucket-owner", account];
        let found = tools.find(tools.aws("s3api head-bucket --bucket", &own), "(404)").await;
        if found.context("cannot use the bucket; set `aws.bucket` to one of yours")?.is_none() {
            tools.run(tools.aws("s3 mb", &[&format!("s3://{bucket}")])).await?;
        }
        Ok(bucket)
    }
}
