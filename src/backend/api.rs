//! Our own loop, on a provider's API.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::api_loop::{self, DEFAULT_MAX_OUTPUT, ModelTerms};
use super::{Backend, Invocation, PassContext, Readiness};
use crate::base::process::Env;
use crate::config::{Host, Profile, Provider, window_of};
use crate::model::{Endpoint, KeySource, Model, OLLAMA_DEFAULT_WINDOW, ToolSpec, is_local};
use crate::plan::{BackendFacts, Plan};
use crate::review::Answer;
use crate::types::Failure;

pub(crate) struct Api {
    provider: &'static Provider,
    /// Shared by all passes, so that they share its connections, its key and its limiter.
    endpoint: OnceLock<Result<Arc<Endpoint>, Failure>>,
}

impl Api {
    pub(crate) fn new(provider: &'static Provider) -> Api {
        Api {
            provider,
            endpoint: OnceLock::new(),
        }
    }

    fn endpoint(&self, plan: &Plan, host: &Host) -> Result<Arc<Endpoint>, Failure> {
        let set_up = || {
            let address = self.provider.address(&plan.profile, host.workspace.env())?;
            let model = plan.model.as_deref().unwrap_or_default();
            let mut endpoint = Endpoint::new(address, model, plan.profile.effort)?;
            if plan.flags.one_request_at_a_time {
                endpoint.limiter.most = Some(1);
            }
            Ok(Arc::new(endpoint))
        };
        self.endpoint.get_or_init(set_up).clone()
    }
}

impl Backend for Api {
    fn facts(&self, _profile: &Profile) -> BackendFacts {
        BackendFacts {
            needs_model: true,
            needs_price: true,
            ..api_loop::facts()
        }
    }

    fn readiness(&self, profile: &Profile, host: &Host) -> Result<Readiness, Failure> {
        let address = self.provider.address(profile, host.workspace.env())?;
        Ok(match address.login.map(|login| login.source) {
            Some(KeySource::Variable(key)) => Readiness::Key {
                variable: key.variable,
            },
            Some(KeySource::Command(command)) => Readiness::Program(command.0.program),
            Some(KeySource::Cloud(login)) => Readiness::CloudLogin(login.to_string()),
            None => Readiness::Server {
                url: address.base_url,
                is_default: profile.given_url(&host.env).is_none(),
            },
        })
    }

    fn base_path(&self, _profile: &Profile) -> &'static str {
        match &self.provider.default_url {
            Some(url) if url.ends_with("/v1") => "/v1",
            _ => "",
        }
    }

    fn isolate(&self, profile: &mut Profile, real: &Env, isolated: &mut Env) {
        // Settle the API now, since its default follows the address that is about to change.
        let api = self.provider.api(profile, real);
        let given = std::mem::take(&mut profile.for_api);
        profile.for_api.api = api;
        if !given.key_command.is_empty() || given.cloud_login.is_some() {
            profile.key_env.push("VERIFY_KEY".into());
        }
        // The scripted model has no window, and could not take a hand-over.
        profile.context_tokens = Some(u32::MAX.into());
        for variable in self.provider.address_variables() {
            isolated.set(variable, "dummy");
        }
    }

    fn usual_window(&self, profile: &Profile) -> Option<u64> {
        if self.provider.is_users_own() {
            return Some(OLLAMA_DEFAULT_WINDOW);
        }
        window_of(profile.model.as_ref()?)
    }

    fn ask_window(&self, profile: &Profile, host: &Host) -> Option<u64> {
        let address = self.provider.address(profile, host.workspace.env()).ok()?;
        let is_near = address.may_truncate && is_local(&address.base_url);
        if !is_near && !self.provider.is_users_own() {
            return None;
        }
        let endpoint = Endpoint::new(address, profile.model.as_ref()?, None).ok()?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().ok()?;
        runtime.block_on(endpoint.ask_window(self.provider.is_users_own()))
    }

    fn least_cached_tokens(&self) -> Option<u64> {
        let endpoint = self.endpoint.get()?.as_ref().ok()?;
        Some(endpoint.wire().least_cached_tokens())
    }

    fn invocation(&self, plan: &Plan, host: &Host, tools: &[ToolSpec]) -> Invocation {
        let wire = self.provider.wire(&plan.profile, &host.env);
        Invocation {
            command: None,
            declarations: wire.map_or(Value::Null, |wire| wire.declarations(tools)),
        }
    }

    fn prepare(&self, plan: &Plan, host: &Host) -> Result<(), Failure> {
        self.endpoint(plan, host)?;
        Ok(())
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(async move {
            let PassContext { plan, host, .. } = pass;
            let endpoint = self.endpoint(plan, host)?;
            let terms = ModelTerms {
                price: host.prices.get(plan.model.as_deref().unwrap_or_default()),
                max_output: max_output(&plan.profile),
                window: plan.profile.context_tokens,
            };
            api_loop::run(pass, Model::Live(endpoint), terms).await
        })
    }
}

/// The cap on one reply, which takes at most a quarter of the context window.
fn max_output(profile: &Profile) -> u64 {
    let wanted = profile.max_output_tokens.unwrap_or(DEFAULT_MAX_OUTPUT);
    match profile.context_tokens {
        Some(window) => wanted.min(window / 4),
        None => wanted,
    }
}
