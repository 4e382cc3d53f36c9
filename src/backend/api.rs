//! Our own loop, on a provider's API.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::api_loop::{self, DEFAULT_MAX_OUTPUT};
use super::{Backend, Invocation, PassContext, Readiness};
use crate::config::{Host, Profile, Provider};
use crate::model::{Endpoint, Model, ToolSpec};
use crate::plan::{BackendFacts, Plan};
use crate::types::Failure;

pub struct Api {
    provider: &'static Provider,
    /// Shared by all passes, so that they share its connections.
    endpoint: OnceLock<Result<Arc<Endpoint>, Failure>>,
}

impl Api {
    pub fn new(provider: &'static Provider) -> Api {
        Api {
            provider,
            endpoint: OnceLock::new(),
        }
    }

    fn endpoint(&self, plan: &Plan, host: &Host) -> Result<Arc<Endpoint>, Failure> {
        let set_up = || {
            let address = self.provider.address(&plan.profile, &host.env)?;
            let model = plan.model.as_deref().unwrap_or_default();
            Endpoint::new(self.provider.wire, address, model).map(Arc::new)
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
        let address = self.provider.address(profile, &host.env)?;
        Ok(match address.login {
            Some(login) => Readiness::Key {
                variable: login.key.variable,
            },
            None => Readiness::Server {
                url: address.base_url,
                is_default: profile.given_url(&host.env).is_none(),
            },
        })
    }

    fn base_path(&self, _profile: &Profile) -> &'static str {
        if self.provider.default_url.ends_with("/v1") {
            "/v1"
        } else {
            ""
        }
    }

    fn invocation(&self, _plan: &Plan, _host: &Host, tools: &[ToolSpec]) -> Invocation {
        Invocation {
            command: None,
            declarations: self.provider.wire.declarations(tools),
        }
    }

    fn prepare(&self, plan: &Plan, host: &Host) -> Result<(), Failure> {
        self.endpoint(plan, host)?;
        Ok(())
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Value, Failure>> {
        Box::pin(async move {
            let endpoint = self.endpoint(pass.plan, pass.host)?;
            let price = pass
                .host
                .prices
                .get(pass.plan.model.as_deref().unwrap_or_default());
            api_loop::run(
                pass,
                Model::Live(endpoint),
                price,
                max_output(&pass.plan.profile),
            )
            .await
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
