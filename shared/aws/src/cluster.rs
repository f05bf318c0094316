//! Reaching Kubernetes: EKS by the function's role, or any cluster by a kubeconfig that is a secret.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_sigv4::http_request::{SignableBody, SignableRequest, SignatureLocation, SigningSettings};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use lambda_runtime::Error;
use reqwest::Url;
use sprag_protocol::settings::Settings;
use sprag_sandbox::{
    Kubernetes,
    kubernetes::{Client, connect},
};
use sprag_service::Secrets;
use tokio::sync::Mutex;

use crate::{account::Account, required};

/// An EKS token lasts 15 minutes, and a kubeconfig may be replaced.
const CLIENT_LASTS: Duration = Duration::from_secs(300);

pub(crate) struct Cluster {
    account: Arc<Account>,
    settings: Arc<Settings>,
    secrets: Secrets,
    /// EKS's address and CA, which `sprag deploy` puts beside the settings.
    eks_file: PathBuf,
    owner: String,
    client: Mutex<Option<(SystemTime, Client)>>,
}

impl Cluster {
    pub fn new(
        account: Arc<Account>,
        settings: Arc<Settings>,
        secrets: Secrets,
        settings_file: &str,
        table: &str,
    ) -> Arc<Self> {
        // Only the table that knows a run may call its volume an orphan, and names can be shared.
        let owner = format!("{}-{:.12}", settings.name, sprag_chart::digest(table.as_bytes()));
        let eks_file = Path::new(settings_file).with_file_name("eks.json");
        Arc::new(Self { account, settings, secrets, eks_file, owner, client: Mutex::default() })
    }

    pub fn driver(self: &Arc<Self>) -> Result<Kubernetes, String> {
        let cluster = self.clone();
        Kubernetes::new(
            self.settings.clone(),
            Box::new(move || Box::pin(cluster.clone().client())),
            required("SPRAG_URL")?,
            self.owner.clone(),
        )
    }

    async fn client(self: Arc<Self>) -> Result<Client, String> {
        let mut kept = self.client.lock().await;
        if let Some((made, client)) = &*kept
            && made.elapsed().is_ok_and(|age| age < CLIENT_LASTS)
        {
            return Ok(client.clone());
        }
        let client = match self.settings.aws.as_ref().and_then(|aws| aws.eks.as_ref()) {
            Some(name) => {
                let token = self.eks_token(name).map_err(|why| why.to_string())?;
                connect(&crate::read(&self.eks_file)?, Some(token)).await?
            }
            None => {
                let text = self.secrets.read("SPRAG_KUBECONFIG").await?;
                connect(&text.ok_or("the deployment has no kubeconfig; run: sprag deploy")?, None)
                    .await?
            }
        };
        *kept = Some((SystemTime::now(), client.clone()));
        Ok(client)
    }

    /// A signed request to STS, which the cluster sends to learn who signed it.
    fn eks_token(&self, cluster: &str) -> Result<String, Error> {
        let url = self.account.address("sts") + "/?Action=GetCallerIdentity&Version=2011-06-15";
        let headers = [("x-k8s-aws-id", cluster)].into_iter();
        let request = SignableRequest::new("GET", &url, headers, SignableBody::empty())?;
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(Duration::from_secs(60));
        let signature = self.account.sign("sts", request, settings)?;
        let url = Url::parse_with_params(&url, signature.params())?;
        Ok(format!("k8s-aws-v1.{}", BASE64_URL_SAFE_NO_PAD.encode(url.as_str())))
    }
}
