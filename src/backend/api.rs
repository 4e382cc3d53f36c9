//! Our own loop, on a provider's API.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;

use super::api_loop;
use super::{Backend, PassContext, Readiness};
use crate::config::{Engine, Host, Profile, Provider, ResolvedProfile, window_of};
use crate::model::{Endpoint, KeySource, Model, OLLAMA_DEFAULT_WINDOW, is_local};
use crate::plan::{BackendFacts, Plan};
use crate::review::Answer;
use crate::types::Failure;

pub(crate) struct ApiBackend {
    pub provider: &'static Provider,
    /// Shared by all passes, so that they share its connections, its key and its limiter.
    pub endpoint: OnceLock<Result<Arc<Endpoint>, Failure>>,
}

impl ApiBackend {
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

impl Backend for ApiBackend {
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
            Some(KeySource::Variable(key)) => Readiness::Found(format!("key in {}", key.variable)),
            Some(KeySource::Command(command)) => Readiness::Program(command.0.program),
            Some(KeySource::Cloud(login)) => Readiness::Found(format!("{login}; it is not tried")),
            None => Readiness::Server {
                url: address.base_url,
                is_default: profile.given_url(&host.env).is_none(),
            },
        })
    }

    fn least_cached_tokens(&self) -> Option<u64> {
        let endpoint = self.endpoint.get()?.as_ref().ok()?;
        Some(endpoint.address.wire.least_cached_tokens())
    }

    fn prepare(&self, plan: &Plan, host: &Host) -> Result<(), Failure> {
        self.endpoint(plan, host)?;
        Ok(())
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>> {
        Box::pin(async move {
            let endpoint = self.endpoint(pass.plan, pass.host)?;
            api_loop::run(pass, Model::Live(endpoint)).await
        })
    }
}

/// Sets the window that an API's plan must keep to: the smaller of the profile's and the server's,
/// or else the usual one. Tells whether a server gave one.
pub(crate) fn settle_window(
    resolved: &mut ResolvedProfile,
    host: &Host,
    may_ask_server: bool,
) -> bool {
    let Engine::Api(provider) = resolved.engine else {
        return false;
    };
    let profile = &mut resolved.profile;
    let told = may_ask_server
        .then(|| ask_window(provider, profile, host))
        .flatten();
    let usual = if provider.is_users_own() {
        Some(OLLAMA_DEFAULT_WINDOW)
    } else {
        profile.model.as_deref().and_then(window_of)
    };
    let least = profile.context_tokens.into_iter().chain(told).min();
    profile.context_tokens = least.or(usual);
    told.is_some()
}

/// The window that a local server says it has. It blocks until the server has answered.
fn ask_window(provider: &Provider, profile: &Profile, host: &Host) -> Option<u64> {
    let address = provider.address(profile, host.workspace.env()).ok()?;
    let is_near = address.may_truncate && is_local(&address.base_url);
    if !is_near && !provider.is_users_own() {
        return None;
    }
    let endpoint = Endpoint::new(address, profile.model.as_ref()?, None).ok()?;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_all().build().ok()?;
    runtime.block_on(endpoint.ask_window(provider.is_users_own()))
}
