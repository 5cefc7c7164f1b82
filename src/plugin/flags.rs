//! kubectl's global flags, and their effect on the kubeconfig.

use std::net::IpAddr;
use std::time::Duration;

use hyper::http::uri::Scheme;
use kube::config::{AuthInfo, Cluster, Config, Context, Kubeconfig, KubeconfigError};
use miette::{IntoDiagnostic, Result, miette};
use serde_json::json;

/// The API server gives up on a request after 60 s, so a longer silence means that the connection is dead.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(70);

#[derive(Clone, Debug, clap::Args)]
pub struct Flags {
    #[arg(long, short, global = true, value_parser = parse_name)]
    namespace: Option<String>,
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    #[arg(long, global = true)]
    context: Option<String>,
    /// A cluster of the kubeconfig, not of FoundationDB.
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    kube_cluster: Option<String>,
    #[arg(long, global = true)]
    user: Option<String>,
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    #[arg(long, short, global = true, value_name = "URL")]
    server: Option<String>,
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_certificate: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "FILE")]
    client_key: Option<String>,
    #[arg(long, global = true, hide_short_help = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    #[arg(long, global = true, hide_short_help = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", value_name = "BOOL", value_parser = clap::builder::BoolishValueParser::new())]
    insecure_skip_tls_verify: Option<bool>,
    #[arg(long, global = true, hide_short_help = true, value_name = "DURATION", value_parser = parse_timeout)]
    request_timeout: Option<Duration>,
}

/// Accepts only a plain Kubernetes name, as it goes into URLs unescaped.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    is_name.then(|| text.into()).ok_or("a name has only lower-case letters, digits and dashes")
}

/// kubectl takes a bare number as seconds.
fn parse_timeout(text: &str) -> Result<Duration, String> {
    text.parse().map(Duration::from_secs).or_else(|_| super::get::parse_duration(text))
}

impl Flags {
    /// The same flags for another namespace, and another context if one is given.
    pub fn in_place(&self, context: Option<&str>, namespace: &str) -> Self {
        let context = context.map(Into::into).or(self.context.clone());
        Self { context, namespace: Some(namespace.into()), ..self.clone() }
    }

    /// These flags as arguments for kubectl itself.
    pub fn arguments(&self) -> Vec<String> {
        let single = [
            ("namespace", &self.namespace),
            ("kubeconfig", &self.kubeconfig),
            ("context", &self.context),
            ("cluster", &self.kube_cluster),
            ("user", &self.user),
            ("as", &self.as_user),
            ("server", &self.server),
            ("token", &self.token),
            ("certificate-authority", &self.certificate_authority),
            ("client-certificate", &self.client_certificate),
            ("client-key", &self.client_key),
            ("tls-server-name", &self.tls_server_name),
            ("insecure-skip-tls-verify", &self.insecure_skip_tls_verify.map(|skips| skips.to_string())),
            ("request-timeout", &self.request_timeout.map(|limit| format!("{}ms", limit.as_millis()))),
        ];
        let given = single.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)));
        given.chain(self.as_group.iter().map(|group| format!("--as-group={group}"))).collect()
    }

    /// The configuration for kube's client, which must reach the same server as the same user as kubectl does.
    pub fn config(&self) -> Result<Config> {
        let (context, mut cluster, user) = self.choose(self.read_kubeconfig()?)?;
        if self.server.is_some() {
            (cluster.server, cluster.tls_server_name) = (self.server.clone(), None);
        }
        if self.certificate_authority.is_some() || self.insecure_skip_tls_verify == Some(true) {
            (cluster.certificate_authority, cluster.certificate_authority_data) =
                (self.certificate_authority.clone(), None);
            cluster.insecure_skip_tls_verify = Some(self.certificate_authority.is_none());
        }
        let mut config = match cluster.server {
            Some(_) => config_for(cluster, user)?,
            None => Config::incluster().map_err(|_| {
                miette!(
                    help = "Set KUBECONFIG, or pass --kubeconfig or --context.",
                    "no kubeconfig names a server, and this is no pod with a service account"
                )
            })?,
        };
        let namespace = self.namespace.clone().or(context.namespace).unwrap_or(config.default_namespace);
        config.default_namespace = parse_name(namespace.trim()).unwrap_or("default".into());
        // A service account comes with a CA file of its own.
        config.root_cert_file = self.certificate_authority.as_ref().map(Into::into).or(config.root_cert_file);
        config.tls_server_name = self.tls_server_name.clone().or(config.tls_server_name);
        config.read_timeout = Some(self.request_timeout.unwrap_or(DEFAULT_TIMEOUT)).filter(|limit| !limit.is_zero());
        config.connect_timeout = config.connect_timeout.into_iter().chain(config.read_timeout).min();
        // The time that a connection lay idle must not count towards the next request's timeout.
        config.reset_reader_on_write = true;
        // kube would retry for minutes, and say nothing meanwhile.
        config.default_retry = false;
        self.override_user(&mut config.auth_info);
        // Like kubectl, never send credentials over plain HTTP.
        if config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
            let user = &mut config.auth_info;
            (user.token, user.token_file, user.password, user.exec, user.auth_provider) = Default::default();
        }
        Ok(config)
    }

    /// kube's own `Kubeconfig::read` fails if a file of KUBECONFIG is missing, which kubectl allows.
    fn read_kubeconfig(&self) -> Result<Kubeconfig> {
        let files = match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(file), _) if !file.is_empty() => vec![file.into()],
            (_, Some(list)) => std::env::split_paths(&list).filter(|file| file.exists()).collect(),
            _ => {
                Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config")).filter(|file| file.exists()))
            }
        };
        files.iter().try_fold(Kubeconfig::default(), |merged, file| {
            let mut next = Kubeconfig::read_from(file).map_err(|error| match error {
                // The parser would quote the lines around the fault, which can hold keys.
                KubeconfigError::Parse(error) => {
                    miette!("{} is no kubeconfig: {}", file.display(), error.without_snippet())
                }
                other => miette!("{other}"),
            })?;
            next.current_context.take_if(|name| name.is_empty());
            merged.merge(next).into_diagnostic()
        })
    }

    /// kube would take an unknown --user as anonymous, and needs a context even when the flags say everything.
    fn choose(&self, file: Kubeconfig) -> Result<(Context, Cluster, AuthInfo)> {
        let contexts = file.contexts.into_iter().map(|one| (one.name, one.context));
        let name = self.context.clone().filter(|name| !name.is_empty()).or(file.current_context);
        let context = find("context", contexts, &name, None)?;
        let clusters = file.clusters.into_iter().map(|one| (one.name, one.cluster));
        let cluster = find("cluster", clusters, &self.kube_cluster, Some(&context.cluster))?;
        let users = file.auth_infos.into_iter().map(|one| (one.name, one.auth_info));
        let user = find("user", users, &self.user, context.user.as_ref())?;
        Ok((context, cluster, user))
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = self.token.as_deref().filter(|token| !token.is_empty()) {
            (user.token, user.password, user.auth_provider) = (Some(token.into()), None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data, user.exec) =
                (self.client_certificate.clone(), None, None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.client_key.clone(), None);
        }
        user.impersonate = self.as_user.clone().filter(|name| !name.is_empty()).or(user.impersonate.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }
}

/// The entry called `required`, which must exist, or else the one called `usual`, which need not.
fn find<T: Default>(
    kind: &str,
    mut entries: impl Iterator<Item = (String, Option<T>)>,
    required: &Option<String>,
    usual: Option<&String>,
) -> Result<T> {
    let required = required.as_ref().filter(|name| !name.is_empty());
    match (entries.find(|(name, _)| Some(name) == required.or(usual)), required) {
        (None, Some(name)) => Err(miette!("the kubeconfig has no {kind} {name:?}")),
        (found, _) => Ok(found.and_then(|(_, entry)| entry).unwrap_or_default()),
    }
}

fn config_for(cluster: Cluster, mut user: AuthInfo) -> Result<Config> {
    // kube would put a token file's last newline into the header.
    let token = user.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
    user.token = token.filter(|token| token.ends_with('\n')).map(|token| token.trim().into()).or(user.token);
    let own_proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let file = json!({
        "current-context": "",
        "contexts": [{"name": "", "context": {"cluster": "", "user": ""}}],
        "clusters": [{"name": "", "cluster": cluster}],
        "users": [{"name": "", "user": user}],
    });
    let mut config =
        Config::try_from(serde_json::from_value::<Kubeconfig>(file).into_diagnostic()?).into_diagnostic()?;
    let url = &config.cluster_url;
    let host =
        url.scheme().and(url.host()).ok_or_else(|| miette!("the server {url} must start with https:// or http://"))?;
    // As in kubectl, NO_PROXY has no say over proxy-url, and HTTPS_PROXY is not for a server on this machine.
    if let Some(proxy) = own_proxy {
        config.proxy_url = Some(proxy.parse().into_diagnostic()?);
    } else if host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
        config.proxy_url = None;
    }
    Ok(config)
}
