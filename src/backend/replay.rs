//! Our own loop, on scripted turns.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::json;

use super::api_loop::{self, DEFAULT_MAX_OUTPUT, ModelTerms};
use super::{Backend, Invocation, PassContext, Readiness};
use crate::config::{Host, Price, Profile};
use crate::model::script::Script;
use crate::model::{Model, ToolSpec};
use crate::plan::{BackendFacts, Plan};
use crate::review::Answer;
use crate::types::Failure;

pub(crate) struct Replay(pub Arc<Script>);

impl Backend for Replay {
    fn facts(&self, _profile: &Profile) -> BackendFacts {
        api_loop::facts()
    }

    fn readiness(&self, _profile: &Profile, _host: &Host) -> Result<Readiness, Failure> {
        Ok(Readiness::Scripted)
    }

    fn invocation(&self, _plan: &Plan, _host: &Host, tools: &[ToolSpec]) -> Invocation {
        Invocation {
            command: None,
            declarations: json!(tools),
        }
    }

    fn run<'a>(&'a self, pass: PassContext<'a>) -> BoxFuture<'a, Result<Answer, Failure>> {
        let turns = self.0.turns_for(pass.dispatcher.pass());
        let model = Model::Scripted(turns.into());
        let terms = ModelTerms {
            price: Some(Price::default()),
            max_output: DEFAULT_MAX_OUTPUT,
            window: None,
        };
        Box::pin(api_loop::run(pass, model, terms))
    }
}
